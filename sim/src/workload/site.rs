//! Which machine the writer runs on, and what becomes of its disk between processes.

use std::rc::Rc;

use esker_config::Config;
use esker_model::Result;
use fastrand::Rng;

use super::subject::Subject;
use crate::{Machine, Node, Process, store_member};

pub struct Site {
    pub subjects: Rc<[Subject]>,
    pub has_store: bool,
    number: u32,
    /// Until a writer has started there.
    is_new: bool,
}

impl Site {
    pub fn new(has_store: bool, subjects: &Rc<[Subject]>) -> Self {
        Self { subjects: subjects.clone(), has_store, number: 0, is_new: false }
    }

    pub fn settings(&self) -> Config {
        if !self.has_store {
            return Config::default();
        }
        let mut config = store_member(&format!("writer-{}", self.number), &[]);
        config.store.take_over = self.is_new;
        config
    }

    /// The next writer starts on an empty disk.
    pub fn move_on(&mut self) {
        (self.number, self.is_new) = (self.number + 1, true);
    }

    /// While no daemon runs, the machine may be lost, or files that are not the truth deleted.
    pub fn weather(&mut self, machine: &Machine, rng: &mut Rng) {
        if self.has_store && rng.u8(..4) == 0 {
            self.move_on();
        } else if rng.u8(..4) == 0 {
            let files = [machine.files("/cache/"), machine.files("/spill/")].concat();
            machine.tally().add("cached or spilled file deleted", files.len() as u64);
            files.iter().for_each(|file| machine.delete(file));
        }
    }

    pub async fn start(&mut self, env: &Process, config: &Config, rng: &mut Rng) -> Result<Node> {
        for subject in self.subjects.iter() {
            if self.is_new {
                subject.expect_takeover();
            }
            subject.is_closed.set(false);
        }
        let node = Node::start(env, config, rng.usize(1..4)).await?;
        env.machine().tally().add("takeover", self.is_new.into());
        self.is_new = false;
        Ok(node)
    }
}
