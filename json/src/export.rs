//! How an import tells that an export is whole: each row says whether it is the first, the last or
//! one between, by the number of spaces before its closing brace.
//!
//! To any reader of JSON the lines are therefore plain rows, the same as those of a scan. An export
//! of one row needs no mark, since no shorter part of it is JSON.

use serde::de::IgnoredAny;

use crate::rows::RowJson;

/// Its value is the number of spaces. People and other programs write none, or one.
#[derive(Clone, Copy)]
pub enum ExportMark {
    Only = 0,
    Middle = 2,
    First = 3,
    Last = 4,
}

impl ExportMark {
    pub fn new(is_first: bool, is_last: bool) -> Self {
        match (is_first, is_last) {
            (true, true) => Self::Only,
            (true, false) => Self::First,
            (false, false) => Self::Middle,
            (false, true) => Self::Last,
        }
    }

    #[inline]
    pub fn write(self, row: &RowJson<'_>, lines: &mut Vec<u8>) {
        serde_json::to_writer(&mut *lines, row).expect("a row has only string keys");
        lines.pop();
        lines.resize(lines.len() + self as usize, b' ');
        lines.extend(b"}\n");
    }

    /// `None` if the line is not whole, or is the one that ends a failed export.
    fn read(line: &str) -> Option<Self> {
        let open = line.strip_suffix('}').filter(|_| !line.starts_with(r#"{"error":"#))?;
        let spaces = open.len() - open.trim_end_matches(' ').len();
        let mut marked = [Self::First, Self::Middle, Self::Last].into_iter();
        match marked.find(|&mark| mark as usize == spaces).unwrap_or(Self::Only) {
            // Whole or not, it cannot end an export, so it is not parsed.
            mark @ (Self::First | Self::Middle) => Some(mark),
            mark => serde_json::from_str::<IgnoredAny>(line).ok().map(|_| mark),
        }
    }
}

/// The marks that an input has had. They are counted, so exports may be joined or sorted.
#[derive(Default)]
pub struct ExportMarks {
    firsts: u64,
    lasts: u64,
    has_middle: bool,
    ends_with_no_row: bool,
}

impl ExportMarks {
    /// `line` is `None` if it is not text, as when it ends within a character.
    pub fn add(&mut self, line: Option<&str>) {
        let mark = line.and_then(ExportMark::read);
        self.ends_with_no_row = mark.is_none();
        match mark {
            Some(ExportMark::First) => self.firsts += 1,
            Some(ExportMark::Middle) => self.has_middle = true,
            Some(ExportMark::Last) => self.lasts += 1,
            Some(ExportMark::Only) | None => {}
        }
    }

    pub fn are_cut_short(&self) -> bool {
        self.ends_with_no_row || self.lasts < self.firsts.max(self.has_middle.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_export_is_cut_short_at_every_byte_but_its_last() {
        let export = [
            r#"{"key":"a","value":{"s":"}  }   }    }"}   }"#,
            r#"{"key":"b","value":{"s":"}  }   }    }"}  }"#,
            r#"{"key":"c","value":{"s":"}  }   }    }"}    }"#,
        ]
        .join("\n");
        for end in 1..=export.len() {
            let mut marks = ExportMarks::default();
            export[..end].lines().for_each(|line| marks.add(Some(line.trim())));
            assert_eq!(marks.are_cut_short(), end < export.len(), "{}", &export[..end]);
        }
    }
}
