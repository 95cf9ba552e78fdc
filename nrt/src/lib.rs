//! Esker's delta tier: versions that are not flushed yet, the memory that they take, and spill.
//!
//! It assigns no timestamps, publishes nothing and acknowledges nothing. Whoever reads it names a
//! snapshot, and sees no version above that.
//!
//! Modules, lowest first:
//!
//! - `budget`: memory budgets, and the pressure when they fill.
//! - `workspace`: the working memory of builds.
//! - `delta`: the versions of one window of commits, in memory.
//! - `spill`: frozen deltas, written to temporary sets.

mod budget;
mod delta;
mod spill;
mod workspace;

pub use budget::{Account, Charge, Pressure};
pub use delta::{Delta, DeltaWriter, IndexJob, SortedKeys, Visible, VisibleCache};
pub use spill::{SpillArea, SpillFile};
pub use workspace::BudgetedWorkspace;
