//! One session with a server: the requests that we make, and the notifications that we handle.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail, ensure};
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CancelledNotificationParam, ClientConfig,
    ClientRequest, ListToolsRequest, PaginatedRequestParams, ProgressNotificationParam,
    ProgressToken, ProtocolVersion, RequestId, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, PeerRequestOptions, RunningService};
use rmcp::{ClientHandler, RoleClient, ServiceError};
use serde_json::Value;

use super::http;
use super::listing::{Listed, Listing, PROSE_CHARS};
use super::stdio::{MESSAGE_BYTES, Process};
use super::wire::implementation;
use crate::lock::lock;
use crate::text::{brief, head};
use crate::tool::Context;

const MAX_PAGES: usize = 1_000;

/// How often a server may answer a call with "ask me again".
const MAX_ROUNDS: u32 = 10;

/// After this many progress reports, a call's are thinned to one in each interval. A flood would
/// otherwise pile up as events in front of a slow reader.
const FREE_REPORTS: usize = 100;
const REPORT_INTERVAL: Duration = Duration::from_millis(100);

/// Called when the server says that its tools have changed.
pub(super) type OnChange = Arc<dyn Fn() + Send + Sync>;

pub(super) struct Client {
    version: ProtocolVersion,
    on_change: OnChange,
    /// The calls under way, which progress is reported to.
    calls: Mutex<HashMap<ProgressToken, Call>>,
}

struct Call {
    context: Context,
    reports: usize,
    last_report: Instant,
}

impl Client {
    pub fn new(version: ProtocolVersion, on_change: OnChange) -> Self {
        Self {
            version,
            on_change,
            calls: Mutex::default(),
        }
    }
}

impl ClientHandler for Client {
    /// Declares no roots: for some servers they would replace the folders that the user named.
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(Default::default(), implementation())
            .with_protocol_version(self.version.clone())
    }

    async fn on_progress(
        &self,
        report: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let context = match lock(&self.calls).get_mut(&report.progress_token) {
            Some(call)
                if call.reports < FREE_REPORTS || call.last_report.elapsed() > REPORT_INTERVAL =>
            {
                (call.reports, call.last_report) = (call.reports + 1, Instant::now());
                call.context.clone()
            }
            _ => return,
        };
        context.progress(&match (report.message, report.total) {
            (Some(message), _) => brief(&message, 200),
            (None, Some(total)) => format!("{} of {total}", report.progress),
            (None, None) => report.progress.to_string(),
        });
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        (self.on_change)();
    }
}

pub(super) type Service = RunningService<RoleClient, Client>;

pub(super) struct Connection {
    service: Service,
    process: Option<Arc<Process>>,
    lost: AtomicBool,
}

impl Connection {
    pub fn new(service: Service, process: Option<Arc<Process>>) -> Self {
        // In the versions without `initialize`, a server announces changes only to subscribers.
        let must_subscribe = service.peer_info().is_some_and(|info| {
            let tools = info.capabilities.tools.as_ref();
            info.protocol_version > ProtocolVersion::LATEST_WITH_INITIALIZE
                && tools.is_some_and(|tools| tools.list_changed == Some(true))
        });
        if must_subscribe {
            let (peer, on_change) = (service.peer().clone(), service.service().on_change.clone());
            tokio::spawn(async move {
                let mut filter = SubscriptionFilter::new();
                filter.tools_list_changed = Some(true);
                let Ok(mut changes) = peer.listen(filter).await else {
                    return;
                };
                while let Ok(Some(_)) = changes.next().await {
                    on_change();
                }
            });
        }
        Self {
            service,
            process,
            lost: AtomicBool::new(false),
        }
    }

    pub fn is_open(&self) -> bool {
        !self.lost.load(Ordering::Relaxed) && !self.service.is_transport_closed()
    }

    /// Closes the server's input, or ends the HTTP session.
    pub async fn close(self: Arc<Self>) {
        match Arc::try_unwrap(self) {
            Ok(connection) => drop(connection.service.cancel().await),
            Err(shared) => shared.service.cancellation_token().cancel(),
        }
    }

    pub async fn list(&self) -> anyhow::Result<Listing> {
        let info = self.service.peer_info();
        let instructions = info.as_ref().and_then(|info| info.instructions.as_deref());
        let instructions = head(instructions.unwrap_or_default().trim(), PROSE_CHARS).to_owned();
        let has_tools = info.is_some_and(|info| info.capabilities.tools.is_some());
        let (mut tools, mut seen, mut cursor) = (BTreeMap::new(), HashSet::new(), None);
        loop {
            let params = PaginatedRequestParams::default().with_cursor(cursor);
            let request = ListToolsRequest::with_param(params).into();
            let page = match self.request(request, None).await {
                // Some servers have tools without declaring them, so all are asked.
                Err(_) if !has_tools && self.is_open() => Value::Null,
                page => page?,
            };
            let entries = page["tools"].as_array().into_iter().flatten();
            for tool in entries.filter_map(Listed::read) {
                tools.entry(tool.name.clone()).or_insert(tool);
            }
            // Some servers end with an empty cursor, and some repeat their last one for ever.
            cursor = page["nextCursor"].as_str().map(str::to_owned);
            match &cursor {
                Some(next) if !next.is_empty() && seen.insert(next.clone()) => {}
                _ => break,
            }
            if seen.len() >= MAX_PAGES {
                bail!("its list of tools has over {MAX_PAGES} pages");
            }
        }
        Ok(Listing {
            instructions,
            tools: tools.into_values().collect(),
        })
    }

    pub async fn call(
        &self,
        tool: &str,
        arguments: Value,
        context: &Context,
    ) -> anyhow::Result<Value> {
        let mut params = CallToolRequestParams::new(tool.to_owned());
        params.arguments =
            serde_json::from_value(arguments).context("the arguments must be an object")?;
        for round in 0..MAX_ROUNDS {
            let request = CallToolRequest::new(params.clone()).into();
            let result = self.request(request, Some(context)).await?;
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            let questions = result["inputRequests"].as_object();
            ensure!(
                questions.is_none_or(|questions| questions.is_empty()),
                "it wants to ask the user something, which this client cannot do"
            );
            params.request_state = result["requestState"].as_str().map(str::to_owned);
            tokio::time::sleep(Duration::from_millis(50) * round).await;
        }
        bail!("it put the call off {MAX_ROUNDS} times")
    }

    /// Gives the result as plain JSON, since rmcp's types reject a whole result for one odd field.
    async fn request(
        &self,
        request: ClientRequest,
        context: Option<&Context>,
    ) -> anyhow::Result<Value> {
        let response = async {
            let (service, options) = (&self.service, PeerRequestOptions::no_options());
            let handle = service.send_request_with_option(request, options).await?;
            let token = handle.progress_token.clone();
            if let Some(context) = context {
                let call = Call {
                    context: context.clone(),
                    reports: 0,
                    last_report: Instant::now(),
                };
                lock(&service.service().calls).insert(token.clone(), call);
            }
            let mut pending = Pending {
                service,
                token,
                unanswered: Some(handle.id.clone()),
            };
            let response = handle.await_response().await;
            pending.unanswered = None;
            response
        };
        match response.await {
            Ok(result) => Ok(serde_json::to_value(result)?),
            Err(ServiceError::McpError(error)) => match error.data {
                Some(data) => bail!("{} ({})", error.message, brief(&data.to_string(), 1000)),
                None => bail!("{}", error.message),
            },
            Err(ServiceError::ResponseTooLarge { .. }) => bail!(
                "its reply is over {} MiB; ask for less",
                MESSAGE_BYTES >> 20
            ),
            Err(error @ (ServiceError::TransportClosed | ServiceError::TransportSend(_))) => {
                self.lost.store(true, Ordering::Relaxed);
                bail!(why_lost(&error, self.process.as_deref()).await)
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// A request under way. If it is dropped unanswered, the server is told to stop working on it.
struct Pending<'a> {
    service: &'a Service,
    token: ProgressToken,
    unanswered: Option<RequestId>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        lock(&self.service.service().calls).remove(&self.token);
        if let Some(id) = self.unanswered.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let peer = self.service.peer().clone();
            let notice = CancelledNotificationParam::new(Some(id), None);
            runtime.spawn(async move { peer.notify_cancelled(notice).await });
        }
    }
}

/// Why the transport failed: how the process ended, or what went wrong on the network.
pub(super) async fn why_lost(
    error: &(dyn std::error::Error + Send + Sync + 'static),
    process: Option<&Process>,
) -> String {
    let Some(process) = process else {
        return http::explain(error);
    };
    process.explain(&match process.ending().await {
        Some(ending) => format!("it ended with {ending}"),
        None => "it closed its input or output".to_owned(),
    })
}
