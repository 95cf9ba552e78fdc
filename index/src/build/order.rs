//! The versions of a new set in the order of their ordinals, and where each comes from.

use std::{ops::Range, sync::Arc};

use esker_model::{KeyRange, Version, pace::give_way_at};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::input::Input;
use crate::{
    Access, Garbage, Head, KeyMerge, Read, Run, Source, Workspace, rows::Location, scratch::Scratch,
};

/// Among new ordinals, a version that is not in the output.
pub const DROPPED: u32 = u32::MAX;
/// Key order jumps all over a delta, so its versions are asked for this far ahead of their use.
const AHEAD: u32 = 8;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Origin {
    pub input: u32,
    pub ordinal: u32,
    /// As a [record](crate::set::record::Record::link) has it.
    pub link: u32,
}

pub struct Order {
    pub inputs: Vec<Input>,
    pub key_count: u32,
    /// By new ordinal.
    pub origins: Scratch<Origin>,
    /// For each input, the new ordinal of each of its versions.
    pub renumbered: Vec<Scratch<u32>>,
}

/// A version of the new set.
#[derive(Clone, Copy)]
pub struct Picked<'a> {
    pub ordinal: u32,
    pub origin: Origin,
    pub source: &'a dyn Source,
    /// It has expired, and stays as a tombstone.
    pub is_emptied: bool,
    pub garbage: &'a Garbage,
}

impl Order {
    pub fn new(inputs: Vec<Input>, workspace: &Arc<dyn Workspace>) -> Read<Self> {
        let counts = inputs.iter().map(|input| input.source.version_count() as usize);
        let mut origins = Scratch::with_capacity(workspace, counts.clone().sum())?;
        let mut past = Scratch::new(workspace);
        let runs = inputs.iter().map(|input| &*input.source as &dyn Run);
        let mut keys = KeyMerge::new(runs, &KeyRange::all(), false, Access::Helper)?;
        while let Some((_, holders)) = keys.next_key()? {
            let (rank, first_past) = (origins.len() as u32, past.len() as u32);
            give_way_at(rank as usize);
            for &(input, there) in holders {
                let (Input { source, garbage }, input) = (&inputs[input], input as u32);
                source.ordinals(there, &mut |ordinal| {
                    match origins.len() as u32 == rank {
                        _ if garbage.dropped.contains(ordinal as usize) => {}
                        true => origins.push(Origin { input, ordinal, link: first_past })?,
                        false => past.push(Origin { input, ordinal, link: rank })?,
                    }
                    Ok(())
                })?;
            }
        }
        drop(keys);
        let key_count = origins.len() as u32;
        origins.extend(&past)?;

        let unmapped = counts.map(|count| Scratch::filled(workspace, count, DROPPED));
        let mut renumbered = unmapped.collect::<Result<Vec<_>, _>>()?;
        let mut slices: Vec<&mut [u32]> = renumbered.iter_mut().map(|it| &mut **it).collect();
        for (new, origin) in (0..).zip(origins.iter()) {
            give_way_at(new as usize);
            slices[origin.input as usize][origin.ordinal as usize] = new;
        }
        Ok(Self { inputs, key_count, origins, renumbered })
    }

    pub fn ordinals(&self) -> Range<u32> {
        0..self.origins.len() as u32
    }

    #[inline]
    pub fn get(&self, ordinal: u32) -> Picked<'_> {
        self.pick(ordinal, self.origins[ordinal as usize])
    }

    /// For a pass over them.
    pub fn versions(&self, ordinals: Range<u32>) -> impl Iterator<Item = Picked<'_>> + Clone {
        let origins = &*self.origins;
        ordinals.map(move |ordinal| {
            give_way_at(ordinal as usize);
            self.pick(ordinal, origins[ordinal as usize])
        })
    }

    /// For a pass over their content, which is at `ordinal`.
    #[inline]
    pub fn read_ahead(&self, ordinal: u32) {
        let ahead = self.origins.get((ordinal + AHEAD) as usize..=(ordinal + 2 * AHEAD) as usize);
        if let ([input], Some([near, .., far])) = (&self.inputs[..], ahead) {
            input.source.prefetch(near.ordinal, far.ordinal);
        }
    }

    #[inline]
    fn pick(&self, ordinal: u32, origin: Origin) -> Picked<'_> {
        let Input { source, garbage } = &self.inputs[origin.input as usize];
        let is_emptied = garbage.emptied.contains(origin.ordinal as usize);
        Picked { ordinal, origin, source: &**source, is_emptied, garbage }
    }
}

impl Picked<'_> {
    #[inline]
    pub fn head(self) -> Read<Head> {
        Ok(self.located()?.0)
    }

    /// With where its content is, if it has any and that is in a row file.
    #[inline(always)]
    pub fn located(self) -> Read<(Head, Option<Location>)> {
        let (mut head, mut location) = self.source.located(self.origin.ordinal)?;
        if self.is_emptied {
            head =
                Head { has_note: head.has_note, ..Head::from(&Version::tombstone(head.id, &[])) };
            location = location.map(Location::emptied);
        }
        Ok((head, location.filter(|at| at.form != 0)))
    }
}
