//! Decodes a list while it arrives, so that memory holds one object and never a page.

use bytes::{Buf, BytesMut};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::{Deserialize, de::DeserializeOwned};

use super::{ApiError, api::Answer};
use crate::objects::OnlyName;

#[derive(Deserialize)]
struct Envelope {
    metadata: ListMeta,
    /// Fails the list if any item was not split off, so that it is never taken for an empty one.
    #[serde(rename = "items")]
    _left_over: Option<[(); 0]>,
}

const ITEMS: &[u8] = b"\"items\":[";

pub async fn read<T: DeserializeOwned>(
    mut answer: Answer<'_>,
    each: &mut impl FnMut(Result<T, String>),
) -> Result<ListMeta, ApiError> {
    let mut list = Splitter::default();
    while let Some(chunk) = answer.chunk().await? {
        list.push(&chunk, each)?;
    }
    list.finish()
}

#[derive(Default)]
struct Splitter {
    /// The list's own fields up to the opening bracket, once that has arrived.
    head: Option<BytesMut>,
    rest: BytesMut,
}

impl Splitter {
    fn push<T: DeserializeOwned>(
        &mut self,
        chunk: &[u8],
        each: &mut impl FnMut(Result<T, String>),
    ) -> Result<(), ApiError> {
        self.rest.extend_from_slice(chunk);
        if self.head.is_none() {
            let Some(at) = memchr::memmem::find(&self.rest, ITEMS) else { return Ok(()) };
            self.head = Some(self.rest.split_to(at + ITEMS.len()));
        }
        loop {
            let separators = self.rest.iter().take_while(|byte| **byte == b',' || byte.is_ascii_whitespace()).count();
            self.rest.advance(separators);
            if self.rest.first() != Some(&b'{') {
                return Ok(());
            }
            let (item, length) = match first_value::<T>(&self.rest) {
                Ok((item, length)) => (Ok(item), length),
                Err(error) if error.is_eof() => return Ok(()),
                Err(error) => match first_value::<OnlyName>(&self.rest) {
                    Ok((name, length)) => (Err(format!("{name}: {error}")), length),
                    Err(error) if error.is_eof() => return Ok(()),
                    Err(error) => return Err(ApiError::garbled(error)),
                },
            };
            self.rest.advance(length);
            each(item);
        }
    }

    fn finish(self) -> Result<ListMeta, ApiError> {
        let mut envelope = self.head.unwrap_or_default();
        envelope.extend_from_slice(&self.rest);
        serde_json::from_slice(&envelope).map(|envelope: Envelope| envelope.metadata).map_err(ApiError::garbled)
    }
}

fn first_value<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<(T, usize)> {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter();
    let value = values.next().expect("the bytes start with a brace")?;
    Ok((value, values.byte_offset()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objects::RawObject;

    const LIST: &str = r#"{"kind":"List","items":[{"metadata":{"name":"a"},"spec":{"replicas":-1.5e3}},
        {"metadata":{"name":"b\"}"},"spec":{"replicas":12}}],"metadata":{"resourceVersion":"7"}}"#;

    fn split(list: &str, chunk: usize) -> (Vec<Result<String, String>>, Result<ListMeta, ApiError>) {
        let (mut splitter, mut seen) = (Splitter::default(), Vec::new());
        let mut each = |item: Result<RawObject, String>| seen.push(item.map(|item| item.metadata.name().to_owned()));
        list.as_bytes().chunks(chunk).for_each(|chunk| splitter.push(chunk, &mut each).unwrap());
        (seen, splitter.finish())
    }

    #[test]
    fn any_chunking_gives_the_same_items_and_steps_over_a_bad_one() {
        for chunk in 1..=LIST.len() {
            let (seen, metadata) = split(LIST, chunk);
            assert!(matches!(&seen[..], [Err(bad), Ok(good)] if bad.starts_with("a: ") && good == "b\"}"), "{seen:?}");
            assert_eq!(metadata.unwrap().resource_version.as_deref(), Some("7"));
        }
    }

    #[test]
    fn a_list_that_was_cut_or_not_split_is_never_taken_as_whole() {
        for length in 0..LIST.len() {
            assert!(split(&LIST[..length], 16).1.is_err(), "{length}");
        }
        assert!(split(&LIST.replace("\"items\":", "\"items\": "), 16).1.is_err());
        assert!(split(r#"{"metadata":{},"items":null}"#, 16).1.is_ok());
    }
}
