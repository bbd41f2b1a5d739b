//! Which certificates are trusted. `openssl` makes them, as a user would.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::rig::*;

/// Makes `NAME.pem` and `NAME.key` for `host`. It is self-signed unless `more` says otherwise.
fn certificate(world: &World, name: &str, host: &str, more: &str) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -keyout {name}.key \
         -out {name}.pem -subj /CN={name} -addext subjectAltName={host} {more}"
    );
    let mut openssl = Command::new("openssl");
    let made = openssl
        .args(arguments.split_whitespace())
        .current_dir(&world.dir)
        .output();
    assert!(made.expect("these tests need openssl").status.success());
}

/// Points later runs at an endpoint with the certificate `name`. Each connection adds to the
/// list whether it offered HTTP/2.
fn secure_endpoint(world: &World, name: &str) -> Arc<Mutex<Vec<bool>>> {
    let file = |kind| world.dir.join(format!("{name}.{kind}"));
    let chain = vec![CertificateDer::from_pem_file(file("pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(file("key")).unwrap();
    #[allow(deprecated, reason = "it is the provider that the program uses")]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(provider.into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let config = Arc::new(config.with_single_cert(chain, key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    world.env(
        "OPENAI_BASE_URL",
        format!("https://{}/v1", listener.local_addr().unwrap()),
    );
    world.env("OPENAI_MODEL", "m");
    let connections = Arc::new(Mutex::new(Vec::new()));
    let noted = connections.clone();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let mut hello = [0; 4096];
            let size = socket.peek(&mut hello).unwrap_or(0);
            let offers_h2 = hello[..size]
                .windows(12)
                .any(|bytes| bytes == b"\x02h2\x08http/1.1");
            noted.lock().unwrap().push(offers_h2);
            let mut connection = rustls::ServerConnection::new(config.clone()).unwrap();
            let mut stream = rustls::Stream::new(&mut connection, &mut socket);
            let body = say("done").body();
            let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len());
            let _ = (stream.read(&mut hello))
                .and_then(|_| stream.write_all(&[head.as_bytes(), &body].concat()))
                .and_then(|()| stream.read_to_end(&mut Vec::new()));
        }
    });
    connections
}

#[test]
fn a_certificate_is_trusted_if_it_or_its_authority_is_named_and_else_fails_at_once() {
    let world = World::new();
    certificate(&world, "own", "IP:127.0.0.1", "");
    certificate(&world, "elsewhere", "DNS:elsewhere.test", "");
    let signed = "-CA own.pem -CAkey own.key -addext basicConstraints=CA:FALSE";
    certificate(&world, "signed", "IP:127.0.0.1", signed);
    for (served, named, fault) in [
        ("own", "own", None),
        ("signed", "own", None),
        ("own", "elsewhere", Some("SSL_CERT_FILE")),
        ("signed", "elsewhere", Some("SSL_CERT_FILE")),
        ("elsewhere", "elsewhere", Some("not valid for name")),
    ] {
        let connections = secure_endpoint(&world, served);
        world.env("SSL_CERT_FILE", world.dir.join(format!("{named}.pem")));
        let run = world.run(["go"]);
        match fault {
            None => drop(run.answers("done")),
            Some(fault) => drop(run.fails(3).says(fault)),
        }
        assert_eq!(*connections.lock().unwrap(), [true]);
    }
}
