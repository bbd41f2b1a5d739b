//! A presentation as text: each slide in its order, with the speaker's notes.

use roxmltree::Node;

use super::office::{Package, Reader, attribute, child, targets};

pub(super) fn to_text(package: &mut Package, main: &str) -> anyhow::Result<String> {
    let relations = package.relations(main)?;
    // The names of the parts keep their numbers when slides are moved.
    let order = package.part(main, |root| {
        let listed = child(root, &["sldIdLst"])
            .into_iter()
            .flat_map(|it| it.children());
        Vec::from_iter(listed.filter_map(|slide| relations.get(attribute(slide, "id")?)))
    })?;
    let mut slides = Vec::new();
    for (number, slide) in (1..).zip(order.unwrap_or_default()) {
        let relations = package.relations(&slide.target)?;
        let mut reader = Reader {
            relations: &relations,
            prefix: &mut |_| String::new(),
        };
        let mut text = format!("[Slide {number}]\n");
        text.extend(package.part(&slide.target, |root| reader.text(root))?);
        for part in targets(&relations, "notesSlide") {
            let notes = package.part(&part, |root| {
                let shapes = root.descendants().filter(|shape| holds_notes(*shape));
                String::from_iter(shapes.map(|shape| reader.text(shape)))
            })?;
            let notes = notes.filter(|notes| !notes.is_empty());
            text.extend(notes.map(|notes| format!("\n\nNotes: {notes}")));
        }
        slides.push(text);
    }
    Ok(slides.join("\n\n"))
}

/// A page of notes also has shapes for the slide's number and the date.
fn holds_notes(shape: Node) -> bool {
    let placeholder = child(shape, &["nvSpPr", "nvPr", "ph"]);
    placeholder.is_some_and(|it| it.attribute("type") == Some("body"))
}
