//! What `Endpoint` learns of a server and of a request's cost.

use std::sync::{Arc, Mutex};

use agent::{Agent, Endpoint, Event, Events, History, Model as _};

use crate::rig::*;

fn block_on<T>(work: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build().unwrap().block_on(work)
}

async fn ask(endpoint: &Endpoint, events: &Events) {
    let agent = Agent::builder(endpoint.clone()).build().await.unwrap();
    let outcome = agent.run("go", &mut History::default(), events).await;
    assert_eq!(outcome.failure, None);
}

fn ending_with(fields: Value) -> Reply {
    let reply = Reply::sse().text("done").send(finish("stop"));
    reply.send(event(fields)).send(DONE)
}

#[test]
fn only_a_server_known_to_be_local_is_asked_for_its_models_size_and_only_once() {
    #[rustfmt::skip]
    let rows = [
        ("Ollama", (ending_with(json!({"system_fingerprint": "fp_ollama"})), Some(3_075_098_624))),
        ("llama.cpp, by timings", (ending_with(json!({"timings": {"predicted_n": 1}})), Some(135))),
        ("llama.cpp, by header", (say("done").header("Server", "llama.cpp"), Some(135))),
        ("another", (ending_with(json!({"system_fingerprint": "fp_44709d6fcb"})), None)),
    ];
    each(rows, |(reply, count)| {
        let model = Model::start(move |_| reply.clone());
        model.route("/api/show", |request| {
            assert_eq!(request.path(), "/api/show");
            assert_eq!(request.json(), json!({"model": "m"}));
            Reply::json(json!({"model_info": {"general.parameter_count": 3_075_098_624_u64}}))
        });
        let listing = json!({"data": [{"id": "file.gguf", "meta": {"n_params": 135}}]});
        model.route("/v1/models", move |_| Reply::json(listing.clone()));
        block_on(async {
            let endpoint = Endpoint::new(&model.base_url, "", "m").unwrap();
            assert_eq!(endpoint.parameter_count().await, None);
            assert!(model.server.requests().is_empty());
            ask(&endpoint, &Events::default()).await;
            for _ in 0..2 {
                assert_eq!(endpoint.parameter_count().await, count);
            }
        });
        let probes = model.server.requests().len() - model.count();
        assert_eq!(probes, usize::from(count.is_some()));
    });
}

#[test]
fn a_gateways_cost_and_cache_writes_are_kept() {
    let details = json!({"cached_tokens": 20, "cache_write_tokens": 30});
    let usage = json!({"prompt_tokens": 70, "prompt_tokens_details": details, "cost": 0.25});
    let model = Model::start(move |_| ending_with(json!({"usage": usage})));
    let seen = Arc::new(Mutex::new(Value::Null));
    let noted = seen.clone();
    let events = Events::default().listen(move |event| {
        if let Event::Reply { reply, .. } = event {
            *noted.lock().unwrap() = json!(reply.usage);
        }
    });
    let endpoint = Endpoint::new(&model.base_url, "", "m").unwrap();
    block_on(ask(&endpoint, &events));
    let usage = seen.lock().unwrap();
    assert_eq!(usage["cache_write_tokens"], 30);
    assert_eq!(usage["cost_usd"], 0.25);
}
