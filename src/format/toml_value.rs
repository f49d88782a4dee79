//! From TOML text to our types, keeping the place of a mistake.
//!
//! The toml crate parses. Its own deserializer is not used, because it compiles each struct's
//! reader twice more than we need: for dates and for spans.

use std::fmt::Display;
use std::ops::Range;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Error, Unexpected, Visitor};
use toml::Spanned;
use toml::de::{DeFloat, DeInteger, DeString, DeTable, DeValue};

pub type Value<'a> = Spanned<DeValue<'a>>;
type Result<T> = std::result::Result<T, Box<Mistake>>;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Mistake {
    pub message: String,
    pub span: Option<Range<usize>>,
}

impl Error for Box<Mistake> {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(Mistake { message: message.to_string(), span: None })
    }
}

pub fn parse(text: &str) -> Result<Value<'_>> {
    let top = DeTable::parse(text)
        .map_err(|error| Mistake { message: error.message().into(), span: error.span() })?;
    Ok(Spanned::new(top.span(), DeValue::Table(top.into_inner())))
}

pub fn from_str<T: DeserializeOwned>(text: &str) -> Result<T> {
    read(std::marker::PhantomData, &parse(text)?)
}

fn read<'de, S: DeserializeSeed<'de>>(seed: S, value: &Value<'_>) -> Result<S::Value> {
    seed.deserialize(Reader(value.get_ref())).map_err(|mistake| place(mistake, value.span()))
}

/// The innermost key or value is the one to blame.
fn place(mut mistake: Box<Mistake>, span: Range<usize>) -> Box<Mistake> {
    mistake.span.get_or_insert(span);
    mistake
}

fn whole(number: &DeInteger<'_>) -> Option<i64> {
    i64::from_str_radix(number.as_str(), number.radix()).ok()
}

fn real(number: &DeFloat<'_>) -> f64 {
    number.as_str().parse().unwrap_or(f64::NAN)
}

struct Reader<'a>(&'a DeValue<'a>);

impl Reader<'_> {
    fn mismatch(&self, expected: &dyn de::Expected) -> Box<Mistake> {
        let found = match self.0 {
            DeValue::String(text) => Unexpected::Str(text),
            DeValue::Boolean(is_on) => Unexpected::Bool(*is_on),
            DeValue::Integer(number) => {
                whole(number).map_or(Unexpected::Other("integer over 64 bits"), Unexpected::Signed)
            }
            DeValue::Float(number) => Unexpected::Float(real(number)),
            DeValue::Datetime(_) => Unexpected::Other("date without quotes"),
            DeValue::Array(_) => Unexpected::Seq,
            DeValue::Table(_) => Unexpected::Map,
        };
        Error::invalid_type(found, expected)
    }
}

impl<'de> de::Deserializer<'de> for Reader<'_> {
    type Error = Box<Mistake>;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            DeValue::String(text) => visitor.visit_str(text),
            DeValue::Boolean(is_on) => visitor.visit_bool(*is_on),
            DeValue::Integer(number) if let Some(number) = whole(number) => {
                visitor.visit_i64(number)
            }
            DeValue::Float(number) => visitor.visit_f64(real(number)),
            DeValue::Array(items) => visitor.visit_seq(Items(items.iter())),
            DeValue::Table(table) => visitor.visit_map(Pairs::of(table)),
            _ => Err(self.mismatch(&visitor)),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.0 {
            DeValue::Table(table) => visitor.visit_map(Pairs::of(table)),
            DeValue::Array(items) => visitor.visit_seq(Items(items.iter())),
            _ => Err(self.mismatch(&visitor)),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.0 {
            DeValue::String(name) => visitor.visit_enum(StrDeserializer::new(name)),
            DeValue::Table(table) if table.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(Pairs::of(table)))
            }
            _ => Err(self.mismatch(&"a string")),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool u8 u16 u32 u64 i8 i16 i32 i64 f32 f64 char str string bytes byte_buf
        seq map unit unit_struct tuple tuple_struct identifier
    }
}

struct Items<'a>(std::slice::Iter<'a, Value<'a>>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Box<Mistake>;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.0.next().map(|item| read(seed, item)).transpose()
    }
}

struct Pairs<'a> {
    left: toml::map::Iter<'a, Spanned<DeString<'a>>, Value<'a>>,
    value: Option<&'a Value<'a>>,
}

impl<'a> Pairs<'a> {
    fn of(table: &'a DeTable<'a>) -> Self {
        Self { left: table.iter(), value: None }
    }
}

impl<'de> de::MapAccess<'de> for Pairs<'_> {
    type Error = Box<Mistake>;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some((key, value)) = self.left.next() else { return Ok(None) };
        self.value = Some(value);
        let name = seed.deserialize(StrDeserializer::new(key.get_ref()));
        name.map(Some).map_err(|mistake| place(mistake, key.span()))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        read(seed, self.value.expect("serde asks for the key first"))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::format::setting::Word;

    #[derive(Debug, Default, PartialEq, serde::Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Sample {
        words: Vec<Word>,
        count: Option<u8>,
        named: BTreeMap<Word, bool>,
        inner: Option<Box<Sample>>,
        severity: Option<Severity>,
    }

    #[derive(Debug, PartialEq, serde::Deserialize)]
    #[serde(rename_all = "lowercase")]
    enum Severity {
        Error,
        A(bool),
    }

    #[test]
    fn values_and_mistakes_are_those_of_the_toml_crate() {
        let keys = ["words", "count", "named", "inner", "severity", "other", "inner.count"];
        let values = [
            "'error'",
            "''",
            "7",
            "-1",
            "1.5",
            "true",
            "[]",
            "[['a'], 2]",
            "{}",
            "{ a = true }",
            "{ '' = 1 }",
        ];
        for (key, value) in keys.iter().flat_map(|key| values.map(|value| (key, value))) {
            let text = format!("# first\n{key} = {value}");
            let ours = from_str::<Sample>(&text).map_err(|own| (own.message, own.span));
            let theirs = toml::from_str(&text).map_err(|own| (own.message().into(), own.span()));
            match (&ours, &theirs) {
                // Its words for an enum speak of tables, which users' files never have there.
                (Err(_), Err(_)) if *key == "severity" => {}
                // It blames the whole array for an item.
                (Err((ours, _)), Err((theirs, _))) if value.starts_with('[') => {
                    assert_eq!(ours, theirs)
                }
                _ => assert_eq!(ours, theirs, "{text}"),
            }
        }
    }

    #[test]
    fn a_mistake_is_at_its_item_and_names_what_was_found() {
        for (text, blamed, start) in [
            ("words = [\n'a',\n'',\n]", "''", ""),
            ("words = [2026-01-02]", "2026-01-02", "invalid type: date without quotes"),
            ("count = 99999999999999999999", "99999999999999999999", "invalid type: integer over"),
        ] {
            let Mistake { message, span } = *from_str::<Sample>(text).unwrap_err();
            assert!(text[span.unwrap()].starts_with(blamed), "{text}");
            assert!(message.starts_with(start), "{message}");
        }
    }
}
