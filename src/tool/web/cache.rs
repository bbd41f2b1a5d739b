//! Long pages, kept so that their later parts need no second download.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use url::Url;

use super::html::Format;
use crate::lock::lock;
use crate::permission::hosts::Hosts;

const MAX_PAGES: usize = 64;
const MAX_BYTES: usize = 64 << 20;
const MAX_AGE: Duration = Duration::from_secs(15 * 60);

/// All that decides what a fetch yields.
#[derive(Clone, PartialEq)]
pub(super) struct Key {
    pub url: Url,
    pub format: Format,
    pub referer: Option<Url>,
    /// Tasks share the cache, and one must not read what only another may reach.
    pub hosts: Hosts,
}

struct Entry {
    key: Key,
    text: Arc<str>,
    fetched: Instant,
}

/// Oldest first.
#[derive(Default)]
pub(super) struct Cache(Mutex<VecDeque<Entry>>);

impl Cache {
    pub fn get(&self, key: &Key) -> Option<Arc<str>> {
        let mut entries = lock(&self.0);
        entries.retain(|entry| entry.fetched.elapsed() < MAX_AGE);
        let newest = entries.iter().rfind(|entry| entry.key == *key)?;
        Some(newest.text.clone())
    }

    pub fn forget(&self, key: &Key) {
        lock(&self.0).retain(|entry| entry.key != *key);
    }

    pub fn keep(&self, key: Key, text: Arc<str>) {
        let mut entries = lock(&self.0);
        let fetched = Instant::now();
        entries.push_back(Entry { key, text, fetched });
        while entries.len() > MAX_PAGES
            || entries.iter().map(|entry| entry.text.len()).sum::<usize>() > MAX_BYTES
        {
            entries.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(page: usize) -> Key {
        Key {
            url: Url::parse(&format!("http://nas/{page}")).unwrap(),
            format: Format::Markdown,
            referer: None,
            hosts: Hosts::default(),
        }
    }

    #[test]
    fn a_page_is_not_given_to_a_task_with_other_rights() {
        let (cache, mut privileged) = (Cache::default(), key(0));
        privileged.hosts.allow("nas").unwrap();
        cache.keep(privileged.clone(), "classified".into());
        assert!(cache.get(&privileged).is_some() && cache.get(&key(0)).is_none());
    }

    #[test]
    fn the_oldest_pages_make_room() {
        for (pages, bytes) in [(MAX_PAGES, 1), (4, MAX_BYTES / 4)] {
            let (cache, text): (_, Arc<str>) = (Cache::default(), "x".repeat(bytes).into());
            (0..=pages).for_each(|page| cache.keep(key(page), text.clone()));
            assert!(cache.get(&key(0)).is_none() && cache.get(&key(1)).is_some());
        }
    }
}
