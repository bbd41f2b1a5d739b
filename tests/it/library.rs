//! The crate as a library.

use std::sync::{Arc, Mutex};

use agent::{Agent, Approval, ApprovalRequest, Approver, Code, Effect, Endpoint, Events, Failure};
use agent::{FnTool, History, Session, ToolSpec};

use crate::rig::*;

fn block_on<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    runtime.unwrap().block_on(work)
}

fn endpoint(model: &Model) -> Endpoint {
    Endpoint::new(&model.base_url, "", "m").unwrap().retries(0)
}

struct Recording(Arc<Mutex<Vec<String>>>);

#[async_trait::async_trait]
impl Approver for Recording {
    async fn ask(&self, request: &ApprovalRequest<'_>) -> Option<Approval> {
        self.0.lock().unwrap().push(request.tool.to_owned());
        Some(Approval::Yes)
    }
}

#[test]
fn a_built_agent_has_its_own_tool_a_server_an_approver_and_a_check() {
    let world = World::new();
    let both = calls([("greet", json!({})), ("p__echo", json!({"value": "a"}))]);
    let model = world.model([both, say("wrong"), say("right")]);
    let (asked, spec) = (Arc::default(), ToolSpec::new("greet", "", Effect::Asks));
    let builder = Agent::builder(endpoint(&model))
        .folder(&world.dir)
        .tool(FnTool::new(spec, async |_| Ok("hello".to_owned())))
        .mcp_server(world.probe("p", &[]))
        .approver(Recording(Arc::clone(&asked)))
        .check("grep -q right");
    let outcome = block_on(async {
        let agent = builder.build().await.unwrap();
        let outcome = agent
            .run("go", &mut History::default(), &Events::default())
            .await;
        agent.shutdown().await;
        outcome
    });
    assert_eq!(
        (outcome.answer.as_deref(), outcome.failure),
        (Some("right"), None)
    );
    assert_eq!(*asked.lock().unwrap(), ["greet"]);
    assert_eq!(world.called(), [json!({"value": "a"})]);
    world.no_orphans();
}

#[test]
fn a_halted_task_is_resumed_from_its_file_with_the_same_events() {
    let world = World::new();
    let model = world.model([say("done")]);
    let (agent, events, path) = (
        Agent::new(endpoint(&model)),
        Events::default(),
        world.dir.join("s.jsonl"),
    );
    block_on(async {
        let (session, mut history) = Session::open(&path).unwrap();
        events.halt(Failure::new(Code::Interrupted, "stop"));
        let halted = agent
            .run("go", &mut history, &session.storing(&events))
            .await;
        assert_eq!(halted.failure.unwrap().code, Code::Interrupted);
        drop(session);

        let (session, mut history) = Session::open(&path).unwrap();
        let resumed = agent.resume(&mut history, &session.storing(&events)).await;
        assert_eq!(resumed.answer.unwrap(), "done");
    });
    assert_eq!(model.last().said_by("user"), ["go"]);
}

#[test]
fn an_entry_from_a_newer_release_is_not_called_damage() {
    let world = World::new();
    let log = "{\"type\":\"session\",\"version\":1}\n{\"type\":\"hologram\",\"at\":\"2030-01-01T00:00:00Z\"}\n";
    let failure = Session::open(world.file("s.jsonl", log)).err().unwrap();
    failure.message.has("newer agent").lacks("damaged");
}
