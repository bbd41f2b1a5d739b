//! A scripted chat endpoint that refuses whatever any strict provider refuses.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::{Received, Reply, Server, error};

/// One request for a reply.
#[derive(Clone, Debug)]
pub struct Chat {
    /// How many came before it.
    pub index: usize,
    pub body: Value,
    pub request: Received,
}

impl Chat {
    pub fn messages(&self) -> &[Value] {
        list(&self.body["messages"])
    }

    pub fn roles(&self) -> Vec<&str> {
        self.messages().iter().map(|m| text(&m["role"])).collect()
    }

    /// The text of each message with this role.
    pub fn said_by(&self, role: &str) -> Vec<String> {
        let messages = self.messages().iter().filter(|m| m["role"] == role);
        messages.map(|m| text(&m["content"]).to_owned()).collect()
    }

    /// The text of each tool message.
    pub fn results(&self) -> Vec<String> {
        self.said_by("tool")
    }

    pub fn system(&self) -> String {
        self.said_by("system").concat()
    }

    /// The text of the last message.
    pub fn latest(&self) -> String {
        let last = self.messages().last();
        last.map_or("", |m| text(&m["content"])).to_owned()
    }

    /// The text of all messages.
    pub fn text(&self) -> String {
        let texts = self.messages().iter().map(|m| text(&m["content"]));
        texts.collect::<Vec<_>>().join("\n")
    }

    /// Every call in the history.
    pub fn calls(&self) -> Vec<Value> {
        let messages = self.messages().iter();
        messages
            .flat_map(|m| list(&m["tool_calls"]))
            .cloned()
            .collect()
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<String> {
        let tools = list(&self.body["tools"]).iter();
        tools
            .map(|t| text(&t["function"]["name"]).to_owned())
            .collect()
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.tools().iter().any(|name| name == tool)
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

type Route = (String, Arc<dyn Fn(&Received) -> Reply + Send + Sync>);

#[derive(Default)]
struct State {
    chats: Mutex<Vec<Chat>>,
    routes: Mutex<Vec<Route>>,
    objections: Mutex<Vec<String>>,
}

/// The endpoint. A request that it objects to gets a 400, and fails the test when this is dropped.
pub struct Model {
    pub server: Server,
    pub base_url: String,
    state: Arc<State>,
}

impl Model {
    pub fn start(script: impl Fn(&Chat) -> Reply + Send + Sync + 'static) -> Self {
        let state = Arc::new(State::default());
        let shared = state.clone();
        let server = Server::start(move |request| shared.answer(request, &script));
        Self {
            base_url: server.at("/v1"),
            server,
            state,
        }
    }

    /// Also answers paths that end in `path`, such as `/models` or `/embeddings`.
    pub fn route(&self, path: &str, answer: impl Fn(&Received) -> Reply + Send + Sync + 'static) {
        let route: Route = (path.to_owned(), Arc::new(answer));
        self.state.routes.lock().unwrap().push(route);
    }

    pub fn chats(&self) -> Vec<Chat> {
        self.state.chats.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.state.chats.lock().unwrap().len()
    }

    #[track_caller]
    pub fn chat(&self, index: usize) -> Chat {
        let chat = self.state.chats.lock().unwrap().get(index).cloned();
        chat.unwrap_or_else(|| panic!("the model got only {} requests", self.count()))
    }

    #[track_caller]
    pub fn last(&self) -> Chat {
        self.chat(self.count().saturating_sub(1))
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        let objections = self.state.objections.lock().unwrap().join("\n");
        if !std::thread::panicking() {
            assert!(objections.is_empty(), "{objections}");
        }
    }
}

impl State {
    fn answer(&self, request: &Received, script: &impl Fn(&Chat) -> Reply) -> Reply {
        let path = request.path();
        if !path.ends_with("/chat/completions") {
            let routes = self.routes.lock().unwrap().clone();
            return match routes.iter().rfind(|(end, _)| path.ends_with(end)) {
                Some((_, answer)) => answer(request),
                None => error(404, "no such route"),
            };
        }
        let mut chats = self.chats.lock().unwrap();
        let chat = Chat {
            index: chats.len(),
            body: serde_json::from_slice(&request.body).unwrap_or_default(),
            request: request.clone(),
        };
        chats.push(chat.clone());
        drop(chats);
        match check_tools(&chat).and_then(|()| check_messages(&chat)) {
            Ok(()) => script(&chat),
            Err(fault) => {
                let objection =
                    format!("a strict endpoint refuses request {}: {fault}", chat.index);
                let detail = format!("{objection}\n{:.3000}", chat.body["messages"].to_string());
                self.objections.lock().unwrap().push(detail);
                error(400, &objection)
            }
        }
    }
}

type Verdict = Result<(), &'static str>;

fn require(holds: bool, fault: &'static str) -> Verdict {
    holds.then_some(()).ok_or(fault)
}

fn check_name(name: &Value) -> Verdict {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let fits = (1..=64).contains(&text(name).len()) && text(name).chars().all(plain);
    require(fits, "a function's name is not 1 to 64 plain characters")
}

fn check_list(value: Option<&Value>) -> Verdict {
    let filled = value.is_none_or(|value| !list(value).is_empty());
    require(filled, "a list is present but holds nothing")
}

fn check_tools(chat: &Chat) -> Verdict {
    check_list(chat.body.get("tools"))?;
    let mut names = HashSet::new();
    for function in list(&chat.body["tools"]).iter().map(|t| &t["function"]) {
        check_name(&function["name"])?;
        require(names.insert(&function["name"]), "two tools share a name")?;
        let object = function["parameters"]["type"] == "object";
        require(object, "a tool's parameters are not of type object")?;
    }
    Ok(())
}

fn check_messages(chat: &Chat) -> Verdict {
    let (mut ids, mut open) = (HashSet::new(), HashSet::new());
    let mut previous = "";
    for message in chat.messages() {
        let role = text(&message["role"]);
        require(role == "tool" || open.is_empty(), "a call has no result")?;
        match (previous, role) {
            ("", "system") | ("" | "system" | "assistant", "user") => {}
            ("user" | "tool", "assistant") => {}
            (_, "tool") => {
                let answers = open.remove(text(&message["tool_call_id"]));
                require(answers, "a result answers no open call")?;
            }
            (_, "system") => return Err("a system message is not the first"),
            ("tool", "user") => return Err("a user message follows a result"),
            (_, "user" | "assistant") => return Err("user and assistant do not alternate"),
            _ => return Err("a role is unknown"),
        }
        check_list(message.get("tool_calls"))?;
        for call in list(&message["tool_calls"]) {
            let id = text(&call["id"]);
            let fresh = (1..=40).contains(&id.len()) && ids.insert(id);
            require(fresh, "a call's id is empty, too long or used before")?;
            require(call["type"] == "function", "a call has no type")?;
            check_name(&call["function"]["name"])?;
            let arguments = serde_json::from_str(text(&call["function"]["arguments"]));
            let object = matches!(arguments, Ok(Value::Object(_)));
            require(
                object,
                "a call's arguments are not a JSON object in a string",
            )?;
            open.insert(id);
        }
        let content = &message["content"];
        let filled = !text(content).is_empty()
            || !list(content).is_empty()
            || message.get("tool_calls").is_some();
        require(filled, "a message is empty")?;
        previous = role;
    }
    require(open.is_empty(), "a call has no result")?;
    require(
        matches!(previous, "user" | "tool"),
        "nothing awaits a reply",
    )
}
