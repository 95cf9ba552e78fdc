//! Cuts a filter's text into tokens.

use crate::{Result, schema::invalid};

/// Longer ones come before those that they start with.
const SYMBOLS: [&str; 11] = ["<=", ">=", "<>", "!=", "==", "=", "<", ">", "(", ")", ","];

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    /// A keyword, or a field's name.
    Word(&'a str),
    /// A field's name in double quotes.
    Name(String),
    String(String),
    Number(serde_json::Number),
    Parameter(&'a str),
    Symbol(&'static str),
    End,
}

/// The token that `text` starts with, and its length.
pub fn first(text: &str) -> Result<(Token<'_>, usize)> {
    let run = |from: usize, is_part: fn(char) -> bool| {
        let rest = &text[from..];
        &rest[..rest.find(|next| !is_part(next)).unwrap_or(rest.len())]
    };
    let is_in_word = |next: char| next.is_alphanumeric() || matches!(next, '_' | '.');
    Ok(match text.chars().next() {
        None => (Token::End, 0),
        Some('\'') => quoted(text, '\'', Token::String)?,
        Some('"') => quoted(text, '"', Token::Name)?,
        Some(':') => {
            let name = run(1, is_in_word);
            (Token::Parameter(name), 1 + name.len())
        }
        Some('-' | '0'..='9') => {
            let digits = run(0, |next| matches!(next, '0'..='9' | '+' | '-' | '.' | 'e' | 'E'));
            let number =
                digits.parse().map_err(|_| match digits.parse().map(f64::is_infinite) {
                    Ok(true) => invalid(format!("{digits} is too large for a 64-bit float")),
                    _ => invalid(format!("{digits} is not a number as JSON writes them")),
                })?;
            (Token::Number(number), digits.len())
        }
        Some(letter) if is_in_word(letter) => {
            let word = run(0, is_in_word);
            (Token::Word(word), word.len())
        }
        Some(other) => match SYMBOLS.into_iter().find(|symbol| text.starts_with(symbol)) {
            Some(symbol) => (Token::Symbol(symbol), symbol.len()),
            None => return Err(invalid(format!("{other:?} means nothing here"))),
        },
    })
}

/// A doubled quote stands for one.
fn quoted(
    text: &str,
    quote: char,
    token: fn(String) -> Token<'static>,
) -> Result<(Token<'static>, usize)> {
    let (mut content, mut rest) = (String::new(), &text[1..]);
    loop {
        let (part, after) =
            rest.split_once(quote).ok_or_else(|| invalid("the quote is never closed"))?;
        content.push_str(part);
        let Some(after_second) = after.strip_prefix(quote) else {
            return Ok((token(content), text.len() - after.len()));
        };
        content.push(quote);
        rest = after_second;
    }
}
