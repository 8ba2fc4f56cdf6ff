//! Draws ratios as bars, in SVG.

pub struct Bar<'a> {
    pub label: &'a str,
    pub value: f64,
}

const ROW: usize = 26;
const LABELS: usize = 150;
const LONGEST: f64 = 420.0;
const WIDTH: usize = 640;

/// One titled panel below another, each with its own scale. A grey bar shows llc's 1.
pub fn bars(panels: &[(&str, &[Bar])]) -> String {
    let (mut shapes, mut y) = (String::new(), 0);
    for (title, bars) in panels {
        y += ROW;
        shapes += &format!("<text x='12' y='{y}' font-weight='bold'>{title}</text>\n");
        let scale = LONGEST / bars.iter().map(|bar| bar.value).fold(1.0, f64::max);
        let ours = bars.iter().map(|bar| (bar.label, bar.value, "#2a6fb0"));
        for (label, value, colour) in ours.chain([("llc", 1.0, "#999")]) {
            y += ROW;
            let (label, length) = (html_escape::encode_text(label), value * scale);
            shapes += &format!(
                "<text x='{}' y='{y}' text-anchor='end'>{label}</text>\
                 <rect x='{LABELS}' y='{}' width='{length:.0}' height='18' fill='{colour}'/>\
                 <text x='{:.0}' y='{y}'>{value:.1}</text>\n",
                LABELS - 8,
                y - 14,
                LABELS as f64 + length + 6.0,
            );
        }
        y += ROW / 2;
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{y}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{shapes}</svg>\n"
    )
}
