//! A kernel with one thread. Its host table only queues, and the main thread serves the queue, so it never lends
//! that thread. It invokes one controller with each INPUTS, and prints the answers. It performs no effects.
//!
//!     kernel ARTIFACT NAME INPUTS...
mod abi;

use abi::{Buf, Message};
use std::ffi::{c_void, CString};
use std::sync::{mpsc, Mutex};

enum Arrival {
    Request(u64, String),
    Notice(String),
    Answer(String),
    Refusal(String),
}

type Queue = Mutex<mpsc::Sender<Arrival>>;

unsafe fn enqueue(ctx: *mut c_void, arrival: Arrival, status: i32) -> i32 {
    let _ = (*ctx.cast::<Queue>()).lock().map(|queue| queue.send(arrival));
    status
}

unsafe extern "C" fn on_request(ctx: *mut c_void, message: &Message, _: u32, _: &mut Buf) -> i32 {
    enqueue(ctx, Arrival::Request(message.id, message.kind.text()), abi::PENDING)
}

unsafe extern "C" fn on_notify(ctx: *mut c_void, message: &Message, _: &mut Buf) -> i32 {
    enqueue(ctx, Arrival::Notice(message.payload.text()), abi::OK)
}

unsafe extern "C" fn on_respond(ctx: *mut c_void, message: &Message, _: &mut Buf) -> i32 {
    enqueue(ctx, Arrival::Answer(message.payload.text()), abi::OK)
}

unsafe extern "C" fn on_refuse(ctx: *mut c_void, text: *const u8, len: usize) {
    let explanation = String::from_utf8_lossy(std::slice::from_raw_parts(text, len));
    enqueue(ctx, Arrival::Refusal(explanation.into_owned()), abi::OK);
}

/// This kernel never answers inline, so it has no buffer to take back.
unsafe extern "C" fn on_free(_: Buf) {}

unsafe extern "C" fn on_release(ctx: *mut c_void) {
    drop(Box::from_raw(ctx.cast::<Queue>()));
}

struct Kernel {
    table: &'static abi::Controller,
    carrier: *mut c_void,
    arrivals: mpsc::Receiver<Arrival>,
    last_id: u64,
}

fn message(id: u64, kind: &str, payload: &str) -> Message {
    let session = if kind == "Session.Hello" { Buf::EMPTY } else { Buf::borrowing("s") };
    Message { id, kind: Buf::borrowing(kind), session, payload: Buf::borrowing(payload), chunk: Buf::EMPTY }
}

unsafe fn take(table: &abi::Controller, out: Buf) -> String {
    let text = out.text();
    (table.free)(out);
    text
}

impl Kernel {
    unsafe fn open(path: &str) -> Result<Kernel, String> {
        let path = CString::new(path).map_err(|error| error.to_string())?;
        let library = abi::dlopen(path.as_ptr(), abi::RTLD_NOW);
        let entry = (!library.is_null()).then(|| abi::dlsym(library, b"telo_controller__default\0".as_ptr().cast()));
        let table = entry.flatten().map(|entry| entry()).filter(|table| table.abi_version == abi::VERSION);
        let table = table.ok_or("it is not a telo-6 library")?;
        let (queue, arrivals) = mpsc::channel();
        let host = abi::Host {
            abi_version: abi::VERSION,
            size: std::mem::size_of::<abi::Host>() as u32,
            ctx: Box::into_raw(Box::<Queue>::new(Mutex::new(queue))).cast(),
            request: on_request,
            notify: on_notify,
            respond: on_respond,
            refuse: on_refuse,
            free: on_free,
            release: on_release,
        };
        let mut out = Buf::EMPTY;
        match (table.open)(&host, &mut out) {
            carrier if carrier.is_null() => Err(take(table, out)),
            carrier => Ok(Kernel { table, carrier, arrivals, last_id: 0 }),
        }
    }

    /// One request is outstanding at a time, so the next answer is its own.
    unsafe fn ask(&mut self, kind: &str, payload: &str) -> Result<String, String> {
        self.last_id += 2;
        let mut out = Buf::EMPTY;
        match (self.table.request)(self.carrier, &message(self.last_id, kind, payload), 0, &mut out) {
            abi::OK => return Ok(take(self.table, out)),
            abi::PENDING => {}
            _ => return Err(take(self.table, out)),
        }
        loop {
            match self.arrivals.recv().map_err(|error| error.to_string())? {
                Arrival::Answer(payload) => return Ok(payload),
                Arrival::Refusal(explanation) => return Err(explanation),
                Arrival::Notice(payload) => eprintln!("{payload}"),
                Arrival::Request(id, kind) => {
                    let answer = match kind.as_str() {
                        "Event.Emit" => r#"{"ok":{}}"#,
                        _ => r#"{"error":{"code":"ERR_UNSUPPORTED","message":"this kernel serves only events"}}"#,
                    };
                    if (self.table.respond)(self.carrier, &message(id, &kind, answer), &mut out) != abi::OK {
                        return Err(take(self.table, out));
                    }
                }
            }
        }
    }

    unsafe fn must(&mut self, kind: &str, payload: &str) -> Result<String, String> {
        let answer = self.ask(kind, payload)?;
        if answer.starts_with(r#"{"ok":"#) { Ok(answer) } else { Err(answer) }
    }

    unsafe fn drive(&mut self, name: &str, each_inputs: &[String]) -> Result<String, String> {
        self.must("Session.Hello", r#"{"generation":6,"kernel":{"runtime":{"name":"rust","version":"1"},"telo":"0.0.0"}}"#)?;
        self.must("Session.Open", r#"{"session":"s"}"#)?;
        let fragment: String = name.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let bind = format!(r#"{{"controller":"pkg:telo/local/dylib#{fragment}","kind":"Rust.Example"}}"#);
        let bound = self.must("Controller.Bind", &bind)?;
        // Keys are sorted, so `controller` comes first. A real kernel would parse the JSON.
        let handle = bound.split('"').nth(5).ok_or("no handle")?;
        let instance = r#"{"id":"i","ref":{"kind":"Rust.Example","name":"example"}}"#;
        let rest = r#""manifest":{},"module":{"name":"Rust"},"ownerPrefix":"""#;
        self.must("Controller.Create", &format!(r#"{{"controller":"{handle}","instance":{instance},{rest}}}"#))?;
        self.must("Controller.Init", r#"{"instance":"i"}"#)?;
        for inputs in each_inputs {
            let call = format!(r#"{{"context":{{"cancellation":{{"source":"root"}}}},"inputs":{inputs},"instance":"i"}}"#);
            println!("{}", self.ask("Controller.Invoke", &call)?);
        }
        self.must("Controller.Destroy", r#"{"instance":"i"}"#)
    }
}

fn main() -> Result<(), String> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, path, name, each_inputs @ ..] = &arguments[..] else {
        return Err("usage: kernel ARTIFACT NAME INPUTS...".into());
    };
    unsafe {
        let mut kernel = Kernel::open(path)?;
        let (outcome, mut out) = (kernel.drive(name, each_inputs), Buf::EMPTY);
        match (kernel.table.close)(kernel.carrier, 10_000, &mut out) {
            abi::OK => outcome.map(drop),
            _ => Err(take(kernel.table, out)),
        }
    }
}
