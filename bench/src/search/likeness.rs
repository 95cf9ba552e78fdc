//! Whether an index finds neighbours more easily in a seeded corpus than in a real one of its size.

use anyhow::Result;

use super::{
    engine::{Ask, By, Engine},
    esker::Esker,
    peers::{FAISS_GRAPH, FAISS_LISTS},
    script::Script,
};
use crate::{
    corpus::Corpus,
    report::{Figure, Report},
    rig::Rig,
};

/// At one effort, the seeded corpus may have this many times the recall.
const MAX_FLATTERY: f64 = 1.03;

pub fn run(rig: &Rig, real: &Corpus, report: &mut Report) -> Result<()> {
    let (files, data) = (rig.scratch()?, rig.scratch()?);
    let seeded = &Corpus::seeded(files.path(), real.documents.len(), real.queries.len())?;
    let server = rig.start_esker(data.path(), &[])?;
    let curve = |engine: &mut dyn Engine, corpus, efforts: [u32; 3]| {
        let ask = Ask::all(corpus, By::Vector);
        let truth = engine.load().map(|_| ask.truth(corpus))?;
        let recall = |effort| engine.ask(&Ask { effort, ..ask.clone() })?.recall(&truth);
        efforts.into_iter().map(recall).collect::<Result<Vec<_>>>()
    };
    for (name, efforts) in
        [("Esker", [2, 5, 10]), (FAISS_LISTS, [16, 64, 256]), (FAISS_GRAPH, [16, 64, 256])]
    {
        let mut curves = Vec::new();
        for (collection, corpus) in [("seeded", seeded), ("real", real)] {
            if name == "Esker" {
                curves.push(curve(
                    &mut Esker::create(&server, collection, corpus)?,
                    corpus,
                    efforts,
                )?);
            } else if let Some(mut peer) =
                rig.peer(name, report, || Script::start(name, rig, corpus))?
            {
                curves.push(curve(&mut peer, corpus, efforts)?);
            }
        }
        let [seeded, real] = &curves[..] else { continue };
        for ((effort, &seeded), &real) in efforts.iter().zip(seeded).zip(real) {
            let name = format!("recall of {name} at effort {effort}: seeded, against real");
            report.add(Figure::new(name, seeded, "").against(real).at_most(MAX_FLATTERY))?;
        }
    }
    Ok(())
}
