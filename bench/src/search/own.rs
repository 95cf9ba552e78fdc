//! Esker by itself: its recall, and what versions do to the cost of a search.

use anyhow::{Result, ensure};

use super::{
    engine::{Ask, By, Engine, RECALL, SELECTIVITIES},
    esker::Esker,
    in_process::{self, Arm},
};
use crate::{
    corpus::Corpus,
    report::{Figure, Report},
    rig::Rig,
    settings::FLUSH_BY_HAND,
};

/// What is asked, under a name, with the least recall that is right for it.
fn asks(corpus: &Corpus) -> Vec<(String, Ask, f64)> {
    let vector = Ask::all(corpus, By::Vector);
    let filtered = SELECTIVITIES.map(|wanted| {
        let (section, share) = corpus.section_near(wanted);
        let name = format!("vector in {:.1}% ({section})", 100.0 * share);
        (name, vector.clone().within(section), RECALL)
    });
    let text = ("text".into(), Ask::all(corpus, By::Text), 1.0);
    [("vector".into(), vector, RECALL)].into_iter().chain(filtered).chain([text]).collect()
}

pub fn recall(rig: &Rig, corpus: &Corpus, report: &mut Report) -> Result<()> {
    let asks = asks(corpus);
    let truths: Vec<_> = asks.iter().map(|(_, ask, _)| ask.truth(corpus)).collect();
    let mut survey = |place: &str, esker: &mut Esker<'_>| {
        for ((name, ask, least), truth) in asks.iter().zip(&truths) {
            esker.ask(ask)?;
            let answers = esker.ask(ask)?;
            let (recall, p50) = (answers.recall(truth)?, answers.latencies().micros(50.0));
            report.add(
                Figure::new(format!("{place}, {name}: recall"), recall, "").at_least(*least),
            )?;
            report.add(Figure::new(format!("{place}, {name}: p50"), p50, "µs"))?;
        }
        anyhow::Ok(())
    };

    let dir = rig.scratch()?;
    let server = rig.start_esker(dir.path(), &FLUSH_BY_HAND)?;
    let mut esker = Esker::create(&server, "main", corpus)?;
    esker.write()?;
    esker.settle()?;
    survey("delta", &mut esker)?;
    ensure!(esker.collection.status()?.sets.is_empty(), "the delta was flushed");
    drop((esker, server, dir));

    let dir = rig.scratch()?;
    let server = rig.start_esker(dir.path(), &[])?;
    let mut esker = Esker::create(&server, "main", corpus)?;
    let past = esker.write()?;
    esker.collection.compact(None)?;
    survey("sets", &mut esker)?;
    esker.write_and_compact()?;
    let present = std::mem::replace(&mut esker.generation, past);
    survey("as-of", &mut esker)?;
    server.stop()?;

    for ((name, ask, _), truth) in asks.iter().zip(&truths).filter(|it| it.0.1.section.is_none()) {
        let arms =
            [past, present].map(|generation| Arm { collection: "main", corpus, generation, ask });
        let [past, present] = in_process::measure(rig, dir.path(), arms)?;
        past.1.recall(truth).and(present.1.recall(truth))?;
        let figure =
            Figure::new(format!("as-of {name} p50 against the present, in process"), past.0, "µs");
        let id = if ask.by == By::Vector { "as-of-search-latency" } else { "as-of-bm25-latency" };
        report.add(figure.against(present.0).at_most(2.0).known_as(id))?;
    }
    Ok(())
}

pub fn versions(rig: &Rig, corpus: &Corpus, report: &mut Report) -> Result<()> {
    let dir = rig.scratch()?;
    let server = rig.start_esker(dir.path(), &[])?;
    let write = |collection, generations| {
        let mut esker = Esker::create(&server, collection, corpus)?;
        (1..generations).try_for_each(|_| esker.write().map(drop))?;
        esker.write_and_compact().map(|_| (collection, esker.generation))
    };
    let written = [write("ten", 10)?, write("one", 1)?];
    server.stop()?;

    for (name, ask, least) in asks(corpus).iter().filter(|it| it.1.section.is_none()) {
        let arms =
            written.map(|(collection, generation)| Arm { collection, corpus, generation, ask });
        let [(ten, answers), (one, _)] = in_process::measure(rig, dir.path(), arms)?;
        let name = format!("10 versions a key, {name}");
        let recall = answers.recall(&ask.truth(corpus))?;
        report.add(Figure::new(format!("{name}: recall"), recall, "").at_least(*least))?;
        report.add(Figure::new(format!("{name}: p50"), ten, "µs").against(one).at_most(1.5))?;
    }
    Ok(())
}
