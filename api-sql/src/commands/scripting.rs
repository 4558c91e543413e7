//! Running a stored procedure, and a write with its triggers. Each is one transaction in one logical partition.

use orrery_core::Transaction;
use orrery_net::http::Method;
use percent_encoding::utf8_percent_encode;
use serde_json::value::RawValue;

use super::Call;
use super::documents::{Target, action, operation, written};
use crate::collection::ESCAPED_IN_HEADER;
use crate::error::{Error, Result};
use crate::mapping::{Document, read_body};
use crate::query::MAX_PAGE_BYTES;
use crate::resources::children::Script;
use crate::scripts::{self, Invocation};
use crate::wire::{Kind, Reply, header};

fn start_clock(call: &Call<'_>) {
    call.budget.expect_long();
    call.budget.set_timeout(Some(scripts::TIME_LIMIT));
}

fn raw(json: &[u8]) -> Result<Option<&RawValue>> {
    Ok((!json.trim_ascii().is_empty()).then(|| serde_json::from_slice(json)).transpose()?)
}

fn with_log(call: &Call<'_>, reply: Reply, log: &str) -> Reply {
    let log = call.options.script_logging().is_true().then(|| utf8_percent_encode(log, ESCAPED_IN_HEADER));
    reply.with_optional(&header::SCRIPT_LOG, log)
}

pub async fn run_procedure(call: &Call<'_>, target: &Target) -> Result<Reply> {
    let procedure = target.collection.script(Kind::Procedures, call.link.name(2)).ok_or_else(Error::not_found)?;
    let key = target.whole_key()?;
    let invocation = Invocation {
        arguments: raw(call.body)?,
        operation_type: "Execute",
        has_response: true,
        ..Invocation::default()
    };
    let run = |transaction: &mut Transaction| {
        // After a conflict the procedure runs again, with all its time.
        start_clock(call);
        let effects = scripts::run(transaction, &target.collection, key, &procedure.body, &invocation)?;
        match effects.response_body.as_ref().map_or(0, String::len) {
            ..=MAX_PAGE_BYTES => Ok(effects),
            _ => Err(Error::too_large(format!("The response of a procedure may take {MAX_PAGE_BYTES} bytes."))),
        }
    };
    start_clock(call);
    let effects = call.store.transact(&call.budget, run).await?;
    Ok(with_log(call, Reply::ok(effects.response_body.unwrap_or_default()), &effects.log))
}

pub async fn write_with_triggers(call: &Call<'_>, target: &Target) -> Result<Reply> {
    let collection = &target.collection;
    let operation_type = match call.method {
        Method::POST if call.options.is_upsert().is_true() => "Upsert",
        Method::POST => "Create",
        Method::DELETE => "Delete",
        _ => "Replace",
    };
    let before = trigger(target, call.options.pre_triggers().text, "Pre", operation_type)?;
    let after = trigger(target, call.options.post_triggers().text, "Post", operation_type)?;
    let key = match &target.key {
        None if call.method == Method::POST => &collection.key_of(read_body(call.body)?.record()),
        _ => target.whole_key()?,
    };
    let run = |transaction: &mut Transaction| {
        start_clock(call);
        let (mut body, mut log, mut shown) = (call.body.to_vec(), String::new(), None);
        if let Some(trigger) = before {
            let invocation = Invocation { operation_type, request_body: raw(&body)?, ..Invocation::default() };
            let effects = scripts::run(transaction, collection, key, &trigger.body, &invocation)?;
            (body, log) = (effects.request_body.map_or(body, String::into_bytes), effects.log);
        }
        let outcome = operation(call, target, action(call, target, &body)?).apply(transaction, collection)?;
        if let Some(trigger) = after {
            let item = Document::of(&outcome.item, &collection.home).to_json();
            let (request_body, response_body) = (raw(&body)?, raw(&item)?);
            let invocation =
                Invocation { arguments: None, operation_type, request_body, response_body, has_response: true };
            let effects = scripts::run(transaction, collection, key, &trigger.body, &invocation)?;
            (shown, log) = (effects.response_body, log + &effects.log);
        }
        Ok::<_, Error>((outcome, shown, log))
    };
    start_clock(call);
    let ((outcome, shown, log), committed) = call.store.transact_logged(&call.budget, run).await?;
    let mut reply = written(call, collection, &outcome, &committed);
    if let Some(shown) = shown.filter(|_| !reply.body.is_empty()) {
        reply.body = shown.into();
    }
    Ok(with_log(call, reply, &log))
}

fn trigger<'t>(
    target: &'t Target,
    name: Option<&str>,
    phase: &str,
    operation_type: &str,
) -> Result<Option<&'t Script>> {
    let Some(name) = name else { return Ok(None) };
    let refuse = |fault: &str| Err(Error::bad_request(format!("The trigger '{name}' {fault}.")));
    let Some(trigger) = target.collection.script(Kind::Triggers, name) else {
        return refuse(if name.contains(',') {
            "names several; a request may name one of each type"
        } else {
            "does not exist"
        });
    };
    let covered: &[&str] = match operation_type {
        "Upsert" => &["All", "Upsert", "Create", "Replace", "Update"],
        "Replace" => &["All", "Replace", "Update"],
        _ => &["All", operation_type],
    };
    if !trigger.trigger_type.eq_ignore_ascii_case(phase) {
        refuse(&format!("is not of type {phase}"))
    } else if !covered.iter().any(|covered| covered.eq_ignore_ascii_case(&trigger.trigger_operation)) {
        refuse(&format!("is not registered for the operation {operation_type}"))
    } else {
        Ok(Some(trigger))
    }
}
