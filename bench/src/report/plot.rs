//! Curves of latency, against its percentile or against recall, drawn as SVG.

use anyhow::Result;
use plotters::prelude::*;
use serde::{Deserialize, Serialize};

use crate::latency::Latencies;

const SIZE: (u32, u32) = (660, 400);
const FONT: (&str, u32) = ("sans-serif", 16);
/// Okabe and Ito's, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(213, 94, 0),
    RGBColor(0, 114, 178),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];
const LEAST_RECALL: f64 = 0.8;
/// A percentile is drawn only if this many samples lie above it.
const TAIL_SAMPLES: f64 = 5.0;

#[derive(Serialize, Deserialize)]
pub struct Plot {
    work: String,
    by: Axis,
    curves: Vec<Curve>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Axis {
    Percentile,
    Recall,
}

#[derive(Serialize, Deserialize)]
struct Curve {
    name: String,
    /// A place on the axis, and microseconds. In order.
    points: Vec<(f64, f64)>,
}

impl Plot {
    pub fn recall(work: &str) -> Self {
        Self { work: work.into(), by: Axis::Recall, curves: Vec::new() }
    }

    pub fn percentiles<'a>(
        work: &str,
        curves: impl IntoIterator<Item = (&'static str, &'a Latencies)>,
    ) -> Self {
        let mut plot = Self { by: Axis::Percentile, ..Self::recall(work) };
        for (name, latencies) in curves {
            let most = (latencies.count() as f64 / TAIL_SAMPLES).log10().min(4.0);
            for nines in (1..).map(|tenths| f64::from(tenths) / 10.0).take_while(|&it| it <= most) {
                plot.add(name, percentile(nines), latencies.micros(percentile(nines)));
            }
        }
        plot
    }

    pub fn add(&mut self, name: &'static str, place: f64, micros: f64) {
        match self.curves.iter_mut().find(|curve| curve.name == name) {
            Some(Curve { points, .. }) => {
                points.insert(points.partition_point(|point| point.0 < place), (place, micros));
            }
            None => self.curves.push(Curve { name: name.into(), points: vec![(place, micros)] }),
        }
    }

    fn title(&self) -> String {
        format!("{}: latency by {}", self.work, self.by.name())
    }

    pub(super) fn file_name(&self) -> String {
        let title = self.title().to_lowercase();
        let words = title.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty());
        words.collect::<Vec<_>>().join("-") + ".svg"
    }

    pub(super) fn draw(&self) -> Result<String> {
        let placed = |curve: &Curve| -> Vec<_> {
            curve
                .points
                .iter()
                .filter_map(|&(at, micros)| Some((self.by.place(at)?, micros)))
                .collect()
        };
        let points: Vec<_> = self.curves.iter().flat_map(placed).collect();
        let most = points.iter().map(|it| it.1).fold(1.0, f64::max);
        let least = points.iter().map(|it| it.1).fold(most, f64::min);
        let (span, labels, measure) = match self.by {
            Axis::Recall => (LEAST_RECALL..1.0, 5, "p50, µs"),
            Axis::Percentile => (0.0..points.iter().map(|it| it.0).fold(2.0, f64::max), 5, "µs"),
        };

        let micros = least / 1.5..most * 1.5;
        let marks = (0..8).flat_map(|power| [1.0, 2.0, 5.0].map(|it| it * 10f64.powi(power)));
        let marks = marks.filter(|mark| micros.contains(mark)).collect();

        let mut drawing = String::new();
        let area = SVGBackend::with_string(&mut drawing, SIZE).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .caption(self.title(), (FONT.0, 20))
            .margin(16)
            .x_label_area_size(44)
            .y_label_area_size(64)
            .build_cartesian_2d(span, micros.log_scale().with_key_points(marks))?;
        (chart.configure_mesh().x_desc(self.by.name()).y_desc(measure).label_style(FONT))
            .x_labels(labels)
            .x_max_light_lines(0)
            .x_label_formatter(&|&place| self.by.label(place))
            .y_label_formatter(&|micros| format!("{micros:.0}"))
            .draw()?;
        for (curve, colour) in self.curves.iter().zip(COLOURS.iter().cycle()) {
            let style = colour.filled().stroke_width(2);
            let line = chart.draw_series(LineSeries::new(placed(curve), style).point_size(2))?;
            line.label(&curve.name)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        let mut legend = chart.configure_series_labels();
        legend.position(SeriesLabelPosition::UpperLeft).label_font(FONT);
        legend.background_style(WHITE.mix(0.8)).draw()?;
        area.present()?;
        drop((chart, area));
        Ok(drawing)
    }
}

impl Axis {
    fn name(self) -> &'static str {
        match self {
            Self::Percentile => "percentile",
            Self::Recall => "recall",
        }
    }

    /// Percentiles are spaced by their number of nines.
    fn place(self, value: f64) -> Option<f64> {
        match self {
            Self::Percentile => Some(-(1.0 - value / 100.0).log10()),
            Self::Recall => (value >= LEAST_RECALL).then_some(value),
        }
    }

    fn label(self, place: f64) -> String {
        match self {
            Self::Percentile => format!("{}", (percentile(place) * 100.0).round() / 100.0),
            Self::Recall => format!("{place:.2}"),
        }
    }
}

fn percentile(nines: f64) -> f64 {
    100.0 * (1.0 - 10f64.powf(-nines))
}
