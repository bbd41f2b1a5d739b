//! Figures and their targets, as a Markdown table and as a chart.

use crate::stage::Who;

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Ms,
    Mib,
    Bytes,
    Count,
    Percent,
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Ms if value >= 1000.0 => format!("{:.2} s", value / 1000.0),
            Self::Ms if value >= 100.0 => format!("{value:.0} ms"),
            Self::Ms if value >= 10.0 => format!("{value:.1} ms"),
            Self::Ms => format!("{value:.2} ms"),
            Self::Mib => format!("{value:.1} MiB"),
            Self::Bytes => format!("{value:.0} B"),
            Self::Percent => format!("{value:.1}%"),
            Self::Count => format!("{value:.0}"),
        }
    }
}

/// The most that the agent's value may be.
#[derive(Clone, Copy)]
pub enum Target {
    /// This many times another contender's.
    Beside(Who, f64),
    /// The name and value of another of the agent's own figures, and how many times that.
    Own(&'static str, f64, f64),
    AtMost(f64),
}

/// One line of the table. Less is better.
pub struct Figure {
    name: &'static str,
    unit: Unit,
    /// In the order of [`Who::ALL`].
    values: [Option<f64>; 3],
    target: Option<Target>,
}

impl Figure {
    pub fn new(name: &'static str, unit: Unit, values: [Option<f64>; 3]) -> Self {
        Self {
            name,
            unit,
            values,
            target: None,
        }
    }

    /// A figure that only the agent has.
    pub fn ours(name: &'static str, unit: Unit, value: f64) -> Self {
        Self::new(name, unit, [Some(value), None, None])
    }

    pub fn target(self, target: Target) -> Self {
        let target = Some(target);
        Self { target, ..self }
    }

    /// The target of staying within `factor` times this figure, which goes by `name`.
    pub fn times(&self, factor: f64, name: &'static str) -> Target {
        Target::Own(name, self.agent(), factor)
    }

    fn agent(&self) -> f64 {
        self.values[Who::Agent as usize].unwrap_or(f64::NAN)
    }

    /// The cells for the ratio, the target and whether it is met.
    fn verdict(&self) -> [String; 3] {
        let met = |met| String::from(if met { "yes" } else { "**no**" });
        let (name, base, factor) = match self.target {
            None => return Default::default(),
            Some(Target::AtMost(most)) => {
                let target = format!("≤ {}", self.unit.show(most));
                return [String::new(), target, met(self.agent() <= most)];
            }
            Some(Target::Beside(who, factor)) => (who.name(), self.values[who as usize], factor),
            Some(Target::Own(name, base, factor)) => (name, Some(base), factor),
        };
        let target = format!("≤ {factor} × {name}");
        match base.map(|base| self.agent() / base) {
            Some(ratio) if ratio < 0.1 => [format!("{ratio:.4}"), target, met(ratio <= factor)],
            Some(ratio) => [format!("{ratio:.2}"), target, met(ratio <= factor)],
            None => [String::new(), target, "skipped".into()],
        }
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

pub fn table(figures: &[Figure]) -> String {
    let names = Who::ALL.map(Who::name).join(" | ");
    let mut table = format!("| | {names} | Ratio | Target | Met |\n");
    table += "|---|--:|--:|--:|--:|---|---|\n";
    for figure in figures {
        let show = |value: Option<f64>| value.map(|v| figure.unit.show(v)).unwrap_or_default();
        let (values, verdict) = (figure.values.map(show), figure.verdict());
        let cells = [values, verdict].concat().join(" | ");
        table += &format!("| {} | {cells} |\n", figure.name);
    }
    table
}

/// A group of bars for each comparison that has a target, each group on a scale of its own.
pub fn chart(figures: &[Figure]) -> String {
    const COLOURS: [&str; 3] = ["#0969da", "#bf8700", "#8c959f"];
    const LONGEST_BAR: f64 = 440.0;
    let compared = |figure: &&Figure| {
        let rivals = figure.values.iter().flatten().count() > 1;
        rivals && figure.target.is_some() && figure.unit != Unit::Count
    };
    let (mut shapes, mut y) = (String::new(), 24);
    for figure in figures.iter().filter(compared) {
        y += 28;
        let name = figure.name;
        shapes += &format!("<text x='16' y='{y}' font-weight='bold'>{name}</text>\n");
        let most = figure.values.into_iter().flatten().fold(0.0, f64::max);
        for who in Who::ALL {
            let Some(value) = figure.values[who as usize] else {
                continue;
            };
            y += 18;
            let (width, colour) = ((value / most * LONGEST_BAR).max(1.0), COLOURS[who as usize]);
            let (name, label) = (who.name(), figure.unit.show(value));
            shapes += &format!(
                "<text x='16' y='{y}'>{name}</text>\
                 <rect x='104' y='{}' width='{width:.1}' height='13' fill='{colour}'/>\
                 <text x='{:.1}' y='{y}'>{label}</text>\n",
                y - 11,
                width + 110.0,
            );
        }
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='640' height='{}' \
         font-family='sans-serif' font-size='13' fill='#1f2328'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='16' y='24'>Shorter is better. Each group has its own scale.</text>\n\
         {shapes}</svg>\n",
        y + 20,
    )
}
