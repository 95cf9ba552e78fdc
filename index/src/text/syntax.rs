//! The operators of a search box. Any text means something: what is no operator is words.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Occur {
    #[default]
    Should,
    Must,
    MustNot,
}

#[derive(Debug, Default, PartialEq)]
pub struct Piece<'a> {
    pub text: &'a str,
    pub occur: Occur,
    pub field: Option<&'a str>,
    pub is_phrase: bool,
    /// Of its last word.
    pub is_prefix: bool,
}

/// Phones and word processors curl them.
const QUOTES: [char; 6] = ['"', '“', '”', '„', '«', '»'];

/// Plain words that follow each other stay one piece, so that a synonym can span them.
pub fn parse<'a>(text: &'a str, is_field: impl Fn(&str) -> bool) -> Vec<Piece<'a>> {
    let (mut pieces, mut rest, mut plain_from) = (Vec::<Piece<'a>>::new(), text.trim_start(), None);
    let offset = |rest: &str| text.len() - rest.len();
    while !rest.is_empty() {
        let (start, mut piece) = (offset(rest), Piece::default());
        if let Some(after) = rest.strip_prefix(['+', '-']).filter(|it| !it.starts_with(['+', '-']))
        {
            (piece.occur, rest) =
                (if rest.starts_with('+') { Occur::Must } else { Occur::MustNot }, after);
        }
        let end = |rest: &str| {
            rest.find(|it: char| it.is_whitespace() || QUOTES.contains(&it)).unwrap_or(rest.len())
        };
        if let Some((name, _)) = rest[..end(rest)].split_once(':').filter(|it| is_field(it.0)) {
            (piece.field, rest) = (Some(name), &rest[name.len() + 1..]);
        }
        if let Some(quoted) = rest.strip_prefix(QUOTES) {
            (piece.text, rest) = quoted.split_once(QUOTES).unwrap_or((quoted, ""));
            piece.is_phrase = true;
        } else {
            (piece.text, rest) = rest.split_at(end(rest));
            piece.is_prefix = piece.text.ends_with('*');
        }
        let is_plain = piece == Piece { text: piece.text, ..Piece::default() };
        match (plain_from, pieces.last_mut()) {
            (Some(from), Some(last)) if is_plain => last.text = &text[from..offset(rest)],
            _ => {
                plain_from = is_plain.then_some(start);
                pieces.push(piece);
            }
        }
        rest = rest.trim_start();
    }
    pieces
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn spell(text: &str) -> String {
        let one = |it: &Piece<'_>| {
            let (sign, quote) =
                (["", "+", "-"][it.occur as usize], if it.is_phrase { "'" } else { "" });
            format!(
                "{sign}{}{quote}{}{quote}",
                it.field.map(|name| format!("<{name}>")).unwrap_or_default(),
                it.text
            )
        };
        Vec::from_iter(parse(text, |name| name == "title").iter().map(one)).join("|")
    }

    #[test]
    fn what_is_no_operator_is_words() {
        assert_eq!(
            spell(r#"a e-mail  http://x +b -title:"c d" e* “f g"#),
            "a e-mail  http://x|+b|-<title>'c d'|e*|'f g'"
        );
        assert_eq!(spell("a - b --flag title:"), "a|-|b --flag|<title>");
    }

    proptest! {
        #[test]
        fn no_letter_is_lost(text in "[ab +*:\"“é-]{0,20}") {
            let letters = |text: &str| text.replace(|it: char| !it.is_alphabetic(), "");
            prop_assert_eq!(letters(&spell(&text)), letters(&text));
        }
    }
}
