//! What a tool is, and the built-in ones.

pub(crate) mod arguments;
pub(crate) mod calculator;
pub(crate) mod clock;
mod context;
pub(crate) mod files;
pub(crate) mod find_tools;
pub(crate) mod give_up;
pub(crate) mod notes;
pub(crate) mod page;
mod picture;
pub(crate) mod program;
pub(crate) mod read_more;
pub(crate) mod shell;
pub(crate) mod toolbox;
pub(crate) mod web;

use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::{Map, Value, json};

pub use self::context::Context;
pub(crate) use self::context::TaskState;
use crate::permission::{Effect, Rule};

/// Something that the model can call.
#[async_trait]
pub trait Tool: Send + Sync {
    /// How the tool presents itself to the model.
    fn spec(&self) -> &ToolSpec;

    /// Runs one call. `arguments` is an object that conforms to the spec's schema.
    ///
    /// An error goes back to the model, and the run goes on. The future is dropped when the
    /// call times out or the run ends, and should then leave nothing running.
    async fn call(&self, arguments: Value, context: &Context) -> anyhow::Result<String>;
}

/// A tool made of a function from its arguments to its result.
pub struct FnTool<F>(ToolSpec, F);

impl<F, R> FnTool<F>
where
    F: Fn(Value) -> R + Send + Sync,
    R: Future<Output = anyhow::Result<String>> + Send,
{
    /// The tool that `spec` describes and `function` carries out.
    pub fn new(spec: ToolSpec, function: F) -> Self {
        Self(spec, function)
    }
}

#[async_trait]
impl<F, R> Tool for FnTool<F>
where
    F: Fn(Value) -> R + Send + Sync,
    R: Future<Output = anyhow::Result<String>> + Send,
{
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn call(&self, arguments: Value, _: &Context) -> anyhow::Result<String> {
        self.1(arguments).await
    }
}

/// A tool's name, purpose, arguments and effect.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// Matches `[A-Za-z0-9_-]{1,64}`, which is what endpoints accept.
    pub name: String,
    /// Tells the model what the tool is for.
    pub description: String,
    /// A JSON Schema of type `object`.
    pub parameters: Value,
    /// Decides whether the tool runs unasked.
    #[serde(skip)]
    pub effect: Effect,
    #[serde(skip)]
    pub(crate) rule: Rule,
    /// Where the tool comes from, for listings: `built-in`, `program` or `mcp:SERVER`.
    #[serde(skip)]
    pub(crate) source: String,
    /// What the user should know before approving a call.
    #[serde(skip)]
    pub(crate) caution: Option<String>,
    /// Whether a call waits its turn although the tool itself changes nothing.
    #[serde(skip)]
    pub(crate) alone: bool,
    /// Whether a call is the model's way to fail the task.
    #[serde(skip)]
    pub(crate) gives_up: bool,
}

pub(crate) const BUILT_IN: &str = "built-in";

/// Every tool of this crate, whether or not a run offers it.
#[rustfmt::skip]
pub(crate) const BUILT_IN_NAMES: [&str; 16] = [
    "calculator", "current_time", "read_file", "list_files", "search_files", "write_file",
    "edit_file", "fetch", "shell", "web_search", "remember", "recall", "delegate", give_up::NAME,
    "find_tools", read_more::NAME,
];

impl ToolSpec {
    /// A tool without arguments; add them with [`required`](Self::required) and
    /// [`optional`](Self::optional), or set `parameters`.
    pub fn new(name: &str, description: &str, effect: Effect) -> Self {
        Self {
            name: name.to_owned(),
            description: description.to_owned(),
            parameters: json!({"type": "object", "properties": {}}),
            effect,
            rule: Rule::Name,
            source: BUILT_IN.to_owned(),
            caution: None,
            alone: false,
            gives_up: false,
        }
    }

    /// Adds an argument that may be left out. `schema` is such as `{"type": "string"}`.
    #[must_use]
    pub fn optional(mut self, name: &str, schema: Value) -> Self {
        if let Some(Value::Object(properties)) =
            self.keyword("properties", Value::Object(Map::new()))
        {
            properties.insert(name.to_owned(), schema);
        }
        self
    }

    /// Adds an argument that every call must give.
    #[must_use]
    pub fn required(self, name: &str, schema: Value) -> Self {
        let mut spec = self.optional(name, schema);
        if let Some(Value::Array(required)) = spec.keyword("required", json!([])) {
            required.push(name.into());
        }
        spec
    }

    fn keyword(&mut self, name: &str, empty: Value) -> Option<&mut Value> {
        Some(
            self.parameters
                .as_object_mut()?
                .entry(name)
                .or_insert(empty),
        )
    }

    /// What the tool adds to every request.
    pub(crate) fn bytes(&self) -> usize {
        serde_json::to_vec(self).map_or(0, |json| json.len())
    }

    /// The name and schema of each argument.
    pub(crate) fn arguments(&self) -> impl Iterator<Item = (&str, &Value)> {
        let properties = self.parameters["properties"].as_object().into_iter();
        properties
            .flatten()
            .map(|(name, schema)| (name.as_str(), schema))
    }

    pub(crate) fn requires(&self, name: &str) -> bool {
        self.required_names().any(|required| required == name)
    }

    pub(crate) fn required_names(&self) -> impl Iterator<Item = &str> {
        self.parameters["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
    }
}

/// Tools that can change during a run, such as those of MCP servers.
pub(crate) trait Source: Send + Sync {
    /// The tools as they are now, in a stable order. This is asked before every request.
    fn tools(&self) -> Vec<Arc<dyn Tool>>;

    /// What the model should know about them, for the system prompt.
    fn instructions(&self) -> String;
}
