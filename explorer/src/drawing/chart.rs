//! Line and bar charts as SVG.
//!
//! A colour here is only a number, `#00000N`, which the page replaces by a colour of its theme.

use std::ops::Range;

use plotters::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const MAX_SERIES: usize = 4;
const MAX_POINTS: usize = 1_000;
const SIDE_PIXELS: Range<u32> = 100..4_000;
const MAX_VALUE: f64 = 1e18;

/// The series have the numbers from 1.
const GRID: RGBColor = RGBColor(0, 0, 5);
const TEXT: RGBColor = RGBColor(0, 0, 6);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chart {
    kind: Kind,
    width: u32,
    height: u32,
    /// One for each point. Some are shown under the axis.
    labels: Vec<String>,
    /// A line has a gap where a value is null.
    series: Vec<Vec<Option<f64>>>,
    /// A figure on the vertical axis is this text, with the number in place of `#`.
    unit: String,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Lines,
    /// Lines, of which the first is filled.
    Area,
    Bars,
}

#[derive(Serialize)]
pub struct Drawing {
    svg: String,
    /// The horizontal pixel of each point, for the page's pointer.
    columns: Vec<i32>,
}

pub fn draw(chart: Chart) -> Result<Drawing> {
    let is_sound = |series: &Vec<Option<f64>>| {
        series.len() == chart.labels.len() && series.iter().flatten().all(|value| (0.0..MAX_VALUE).contains(value))
    };
    if chart.series.len() > MAX_SERIES || chart.labels.len() > MAX_POINTS || !chart.series.iter().all(is_sound) {
        return Err(Error::bad_request(format!(
            "a chart has up to {MAX_SERIES} series of up to {MAX_POINTS} values, one for each label, and none negative"
        )));
    }
    if !SIDE_PIXELS.contains(&chart.width) || !SIDE_PIXELS.contains(&chart.height) {
        return Err(Error::bad_request(format!("the sides of a chart must be in {SIDE_PIXELS:?} pixels")));
    }
    let mut svg = String::new();
    let columns = plot(&chart, &mut svg).map_err(Error::bad_request)?;
    Ok(Drawing { svg, columns })
}

fn plot(chart: &Chart, svg: &mut String) -> std::result::Result<Vec<i32>, Box<dyn std::error::Error>> {
    let last = chart.labels.len().saturating_sub(1) as f64;
    let across = if chart.kind == Kind::Bars || last == 0.0 { -0.6..last + 0.6 } else { 0.0..last };
    let highest = chart.series.iter().flatten().flatten().copied().fold(0.0, f64::max);
    let top = if highest > 1e-6 { highest * 1.12 } else { 1.0 };

    let area = SVGBackend::with_string(svg, (chart.width, chart.height)).into_drawing_area();
    let mut plot = ChartBuilder::on(&area)
        .margin_top(8)
        .margin_right(24)
        .x_label_area_size(22)
        .y_label_area_size(56)
        .build_cartesian_2d(across, 0.0..top)?;
    let label_at = |x: &f64| match (x - x.round().max(0.0)).abs() < 1e-6 {
        true => chart.labels.get(x.round() as usize).cloned().unwrap_or_default(),
        false => String::new(),
    };
    let longest_label = chart.labels.iter().map(|label| label.chars().count()).max().unwrap_or(0);
    plot.configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .axis_style(TRANSPARENT)
        .label_style(("sans-serif", 14).into_font().color(&TEXT))
        .x_labels((chart.width as usize / (7 * longest_label + 18)).max(2))
        .y_labels(5)
        .x_label_formatter(&label_at)
        .y_label_formatter(&|y| chart.unit.replace('#', &short_number(*y)))
        .draw()?;

    // The first series is drawn last, so that no other hides it.
    for (number, series) in (1..=chart.series.len() as u8).zip(&chart.series).rev() {
        let colour = RGBColor(0, 0, number);
        let points: Vec<_> = series.iter().enumerate().map(|(x, y)| Some((x as f64, (*y)?))).collect();
        if chart.kind == Kind::Bars {
            let bar = |&(x, y): &(f64, f64)| Rectangle::new([(x - 0.38, 0.0), (x + 0.38, y)], colour.filled());
            plot.draw_series(points.iter().flatten().map(bar))?;
            continue;
        }
        for stretch in points.split(Option::is_none).filter(|stretch| !stretch.is_empty()) {
            let stretch = || stretch.iter().flatten().copied();
            if chart.kind == Kind::Area && number == 1 {
                plot.draw_series(AreaSeries::new(stretch(), 0.0, colour.mix(0.14)))?;
            }
            let dot_pixels = if stretch().count() == 1 { 2 } else { 0 };
            plot.draw_series(LineSeries::new(stretch(), colour.filled().stroke_width(2)).point_size(dot_pixels))?;
        }
    }
    area.present()?;
    Ok((0..chart.labels.len()).map(|x| plot.backend_coord(&(x as f64, 0.0)).0).collect())
}

fn short_number(value: f64) -> String {
    let scales = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")];
    let (scale, letter) = scales.into_iter().find(|(scale, _)| value >= *scale).unwrap_or((1.0, ""));
    format!("{}{letter}", (value / scale * 1e6).round() / 1e6)
}
