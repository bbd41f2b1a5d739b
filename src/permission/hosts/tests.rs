//! Decisions alone: nothing here looks up a name or opens a connection.

use super::*;

fn opened(hosts: &Hosts) -> String {
    let show = |(host, port): &(String, Option<u16>)| match port {
        Some(port) => format!("{host}:{port}"),
        None => host.clone(),
    };
    hosts.opened.iter().map(show).collect::<Vec<_>>().join(" ")
}

/// The addresses left of those that DNS is supposed to have given.
fn permitted(hosts: &Hosts, url: &str, answers: &[&str]) -> Option<Vec<String>> {
    let found = answers
        .iter()
        .map(|ip| SocketAddr::new(ip.parse().unwrap(), 80));
    let left = hosts
        .permitted(&parse_url(url).unwrap(), found.collect())
        .ok()?;
    Some(left.iter().map(|at| at.ip().to_string()).collect())
}

#[test]
fn only_globally_routed_addresses_are_public() {
    let private = "0.0.0.0 10.1.2.3 100.100.100.200 127.0.0.1 127.9.9.9 169.254.169.254 172.16.0.1 \
        192.0.0.192 192.168.1.1 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 \
        ::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:7f00:1:: fd00:ec2::254 fe80::1 ff02::1 \
        100.64.0.0 100.127.255.255 192.0.2.1 198.19.255.255 240.0.0.1 2001::1 2001:db8::1 64:ff9b:1::1";
    for address in private.split(' ') {
        assert!(!is_public(address.parse().unwrap()), "{address}");
    }
    let public = "1.1.1.1 100.63.255.255 100.128.0.0 172.32.0.1 192.0.1.1 198.20.0.0 223.5.5.5 \
        ::ffff:1.1.1.1 64:ff9b::101:101 2001:200::1 2606:4700::1111";
    for address in public.split(' ') {
        assert!(is_public(address.parse().unwrap()), "{address}");
    }
}

#[test]
fn a_name_is_judged_by_what_it_resolves_to() {
    let rule = |url, answers| permitted(&Hosts::default(), url, answers);
    assert_eq!(rule("a.test", &["10.0.0.1"]), None);
    assert_eq!(
        rule("a.test", &["10.0.0.1", "1.1.1.1"]).unwrap(),
        ["1.1.1.1"]
    );
    assert_eq!(rule("a.test", &[]), Some(Vec::new()));
    for local in "localhost app.localhost. intranet metadata.google.internal".split(' ') {
        assert_eq!(rule(local, &[]), None, "{local}");
    }
}

#[test]
fn a_proxys_fake_address_passes_only_as_the_answer_for_a_name() {
    let hosts = Hosts::default();
    assert!(permitted(&hosts, "a.test", &["198.18.0.7"]).is_some());
    assert!(permitted(&hosts, "198.18.0.7", &["198.18.0.7"]).is_none());
}

#[test]
fn an_opening_covers_its_host_and_port_alone() {
    let mut hosts = Hosts::default();
    hosts.allow("nas:8000").unwrap();
    hosts.allow("wiki").unwrap();
    let passes = |url| permitted(&hosts, url, &["10.0.0.1"]).is_some();
    assert!(passes("http://NAS.:8000/x") && passes("http://wiki:1") && passes("https://wiki"));
    assert!(!passes("http://nas:8001") && !passes("http://nas:8000@other:8000"));
}

#[test]
fn a_host_is_allowed_in_the_forms_that_people_write() {
    for (given, expected) in [
        ("LocalHost", "localhost"),
        (" nas:80 ", "nas:80"),
        ("https://nas/path", "nas:443"),
        ("::1", "[::1]"),
        ("[::1]:8000", "[::1]:8000"),
    ] {
        let mut hosts = Hosts::default();
        hosts.allow(given).unwrap();
        assert_eq!(opened(&hosts), expected);
    }
    for given in "|*|*.lan|a,b|a b|10.0.0.0/8|nas:|nas:99999|nas:http".split('|') {
        assert!(Hosts::default().allow(given).is_err(), "{given}");
    }
}

#[test]
#[rustfmt::skip]
fn urls_are_found_in_what_the_user_typed() {
    for (typed, expected) in [
        ("爬取http://127.0.0.1:8000并保存", "127.0.0.1:8000"),
        ("看（http://nas/a），和HTTPS://Wiki。", "nas:80 wiki:443"),
        ("see <http://nas:81>, [x](http://nas:82) or http://nas:83.", "nas:81 nas:82 nas:83"),
        ("read localhost:3000/a and 10.0.0.5:81!", "10.0.0.5:81 localhost:3000"),
        ("is http://[::1]:8000 up?", "[::1]:8000"),
        ("http://a.test/?next=http://nas:81", "a.test:80"),
        ("at 12:30 put 3/4 of 1.5:2 and 10.0.0.0/8 in src/main.rs", ""),
        ("ftp://nas:21 file:///etc/hosts", ""),
    ] {
        let mut hosts = Hosts::default();
        hosts.open_urls_in(typed);
        assert_eq!(opened(&hosts), expected, "{typed}");
    }
}

#[test]
fn a_url_may_lack_its_scheme_but_must_be_for_the_web() {
    for (text, expected) in [
        ("a.test/b", "https://a.test/b"),
        ("//a.test/b.js", "https://a.test/b.js"),
        ("localhost:8000", "http://localhost:8000/"),
        ("http://0x7f.1", "http://127.0.0.1/"),
    ] {
        assert_eq!(parse_url(text).unwrap().as_str(), expected);
    }
    for text in "|/b.js|./b|http://|file:///etc/passwd|data:,x|two words".split('|') {
        assert!(parse_url(text).is_err(), "{text}");
    }
}

#[test]
fn nothing_typed_opens_every_port_of_a_host() {
    let pieces: Vec<_> = "http:// :// : / . [ ] ::1 @ = ? 天 nas 127.0.0.1 80 \\ %"
        .split(' ')
        .collect();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..5000 {
        let typed: String = (0..6)
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect();
        let mut hosts = Hosts::default();
        hosts.open_urls_in(&typed);
        assert!(
            hosts.opened.iter().all(|(_, port)| port.is_some()),
            "{typed}"
        );
        let _ = hosts.allow(&typed);
    }
}
