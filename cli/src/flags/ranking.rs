//! What a search ranks by.

use clap::Args;
use esker_client::Result;
use esker_json::{Key, Names, SearchRequest, VectorJson};
use esker_model::VECTOR_NAME;

use super::{
    Bytes,
    vector::{split_name, vector},
};

#[derive(Args, Clone)]
#[command(next_help_heading = "Text")]
pub struct Words {
    /// The words to look for; a document needs any one of them; repeats
    #[arg(long, value_name = "QUERY", allow_hyphen_values = true)]
    text: Vec<String>,
    /// A field to look in [default: all text fields]; repeats
    #[arg(long, value_name = "FIELD[^WEIGHT]")]
    text_field: Vec<String>,
    /// A document needs all of the words, but for its language's stop words
    #[arg(long)]
    all_terms: bool,
    /// A document needs this many of the words
    #[arg(long, value_name = "N", conflicts_with = "all_terms")]
    min_terms: Option<usize>,
    /// Read "a phrase", +must, -not, prefix* and field:word
    #[arg(long)]
    syntax: bool,
    /// Take the last word as a prefix
    #[arg(long)]
    type_ahead: bool,
    /// Allow one edit in a word from 5 letters, and two from 9
    #[arg(long)]
    typos: bool,
    /// Show where a text field matches; repeats
    #[arg(long, value_name = "FIELD")]
    highlight: Vec<String>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Vectors and ranking")]
pub struct Ranking {
    /// Rank by nearness to this vector; repeats
    #[arg(long, value_name = "[NAME=]JSON|@FILE")]
    vector: Vec<String>,
    /// Rank by nearness to this text, which the collection's embedder makes a vector of
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    similar: Option<String>,
    /// The name of the vector to rank by, if there are several
    #[arg(long, value_name = "NAME")]
    pub using: Option<String>,
    /// Score every vector, so that no neighbour is missed
    #[arg(long)]
    exact: bool,
    /// How hard to look for neighbours, from 1 to 1,000
    #[arg(long, value_name = "N", default_value_t = 10)]
    effort: u32,
    /// Weigh a sparse query by the inverse document frequency of each index
    #[arg(long)]
    idf: bool,
    /// Rank by likeness to a document: by its vector, or else by its words
    #[arg(long, value_name = "KEY")]
    like: Option<Bytes>,
    /// Weigh one of the rankings that are fused: text, like, or a vector's name; repeats
    #[arg(long, value_name = "RANKING=WEIGHT", value_parser = weight)]
    weight: Vec<(String, f64)>,
    /// Leave out the rows that score less, in the end or in one ranking; repeats
    #[arg(long, value_name = "[RANKING=]SCORE", value_parser = score, allow_hyphen_values = true)]
    min_score: Vec<(Option<String>, f32)>,
    /// Lift scores by a number, as FIELD[:FACTOR], or by recency, as FIELD:HALF_LIFE; repeats
    #[arg(long, value_name = "FIELD[:SETTING]")]
    boost: Vec<String>,
    /// Boost, sort, group and count only the best N rows, across all pages
    #[arg(long, value_name = "N")]
    candidates: Option<usize>,
    /// Tell how each score came about
    #[arg(long)]
    explain: bool,
}

fn weight(text: &str) -> Result<(String, f64), &'static str> {
    let parsed = text
        .split_once('=')
        .and_then(|(name, weight)| Some((name.to_owned(), weight.parse().ok()?)));
    parsed
        .filter(|it: &(_, f64)| it.1.is_finite())
        .ok_or("expected a ranking and a number, as in text=2")
}

fn score(text: &str) -> Result<(Option<String>, f32), &'static str> {
    let (name, score) =
        text.split_once('=').map_or((None, text), |(name, score)| (Some(name.to_owned()), score));
    Ok((
        name,
        score
            .parse()
            .ok()
            .filter(|it: &f32| it.is_finite())
            .ok_or("expected a number, as in 0.5 or vector=0.5")?,
    ))
}

impl Words {
    pub fn json(self) -> SearchRequest {
        let Self { text, text_field, all_terms, min_terms, syntax, type_ahead, typos, highlight } =
            self;
        let ([text, text_field, highlight], min_terms) =
            ([text, text_field, highlight].map(Names::Many), min_terms.unwrap_or_default());
        SearchRequest {
            text,
            text_field,
            all_terms,
            min_terms,
            syntax,
            type_ahead,
            typos,
            highlight,
            ..SearchRequest::default()
        }
    }
}

impl Ranking {
    pub fn apply(self, mut request: SearchRequest) -> Result<SearchRequest> {
        let Self { using, exact, idf, candidates, explain, .. } = self;
        for argument in &self.vector {
            let (name, json) = split_name(argument);
            match (name, vector(json)?) {
                (None, vector) if request.vector.is_none() => request.vector = Some(vector),
                (name, vector) => request.vectors.push(VectorJson {
                    using: name.or(using.as_deref()).unwrap_or(VECTOR_NAME).to_owned(),
                    vector,
                }),
            }
        }
        for (ranking, score) in self.min_score {
            match ranking {
                Some(name) => _ = request.min_scores.insert(name, score),
                None => request.min_score = Some(score),
            }
        }
        (request.like, request.weight) =
            (self.like.map(|key| Key::of(&key.0)), self.weight.into_iter().collect());
        Ok(SearchRequest {
            similar: self.similar,
            using,
            exact,
            idf,
            candidates,
            explain,
            effort: Some(self.effort),
            boost: Names::Many(self.boost),
            ..request
        })
    }
}
