//! One JavaScript engine, bounded in time, memory and stack. It has no files, network or modules.

use std::sync::Arc;
use std::time::Instant;

use orrery_core::Budget;
use parking_lot::Mutex;
use rquickjs::{CatchResultExt, CaughtError, Context, Ctx, Function, Object, Runtime};

use super::TIME_LIMIT;
use crate::error::{Error, Result};

const MAX_MEMORY_BYTES: usize = 64 << 20;
/// Well within a thread's stack, even when a procedure's query calls a function in an engine of its own.
const MAX_STACK_BYTES: usize = 512 << 10;
const MAX_MESSAGE_CHARACTERS: usize = 4_000;

const HOST: &str = include_str!("host.js");

pub struct Engine {
    context: Context,
    watch: Arc<Watch>,
}

/// Stops a script when its request's budget ends, or when one call into it takes too long.
struct Watch {
    budget: Budget,
    entered: Mutex<Instant>,
}

impl Watch {
    fn check(&self) -> orrery_core::Result<()> {
        if self.entered.lock().elapsed() > TIME_LIMIT { Err(orrery_core::Error::TimedOut) } else { self.budget.check() }
    }
}

impl Engine {
    pub fn new(budget: &Budget) -> Result<Engine> {
        let unavailable =
            |error: rquickjs::Error| orrery_core::Error::Unavailable(format!("no script engine: {error}"));
        let runtime = Runtime::new().map_err(unavailable)?;
        runtime.set_memory_limit(MAX_MEMORY_BYTES);
        runtime.set_max_stack_size(MAX_STACK_BYTES);
        let watch = Arc::new(Watch { budget: budget.clone(), entered: Mutex::new(Instant::now()) });
        let watched = watch.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || watched.check().is_err())));
        let engine = Engine { context: Context::full(&runtime).map_err(unavailable)?, watch };
        engine.load(HOST)?;
        Ok(engine)
    }

    pub fn load(&self, code: &str) -> Result<()> {
        self.enter(|context| context.eval(code))
    }

    /// Calls a function of the global `__host`, and then runs whatever promises have become ready.
    pub fn call(&self, function: &str, argument: &str) -> Result<Option<String>> {
        self.enter(|context| {
            let host: Object<'_> = context.globals().get("__host")?;
            let result = host.get::<_, Function<'_>>(function)?.call((argument,))?;
            context.drain_jobs().map_err(|_| rquickjs::Error::Exception)?;
            Ok(result)
        })
    }

    fn enter<T: Send>(&self, work: impl FnOnce(&Ctx<'_>) -> rquickjs::Result<T> + Send) -> Result<T> {
        *self.watch.entered.lock() = Instant::now();
        let result =
            self.context.with(|context| work(&context).catch(&context).map_err(|thrown| describe(&context, thrown)));
        // An interrupt shows as an exception, and its cause is here.
        self.watch.check()?;
        result.map_err(|thrown| {
            let thrown: String = thrown.chars().take(MAX_MESSAGE_CHARACTERS).collect();
            Error::bad_request(format!("Encountered exception while executing Javascript. Exception = {thrown}"))
        })
    }
}

fn describe<'js>(context: &Ctx<'js>, thrown: CaughtError<'js>) -> String {
    match thrown {
        CaughtError::Exception(error) => {
            let name = error.get::<_, String>("name").unwrap_or_default();
            format!(
                "{name}: {}\r\nStack trace: {}",
                error.message().unwrap_or_default(),
                error.stack().unwrap_or_default()
            )
        }
        // This is what is left when there is no memory even for an error.
        CaughtError::Value(value) if value.is_null() => "out of memory".into(),
        CaughtError::Value(value) => match value.as_string() {
            Some(text) => text.to_string().unwrap_or_default(),
            None => {
                context.json_stringify(value).ok().flatten().and_then(|text| text.to_string().ok()).unwrap_or_default()
            }
        },
        CaughtError::Error(error) => error.to_string(),
    }
}
