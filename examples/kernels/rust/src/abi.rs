//! include/telo_abi.h, in Rust.
use std::ffi::{c_char, c_int, c_void};

pub const VERSION: u32 = 6;
pub const OK: i32 = 0;
pub const PENDING: i32 = 2;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Buf(*const u8, usize, usize);

impl Buf {
    pub const EMPTY: Buf = Buf(std::ptr::null(), 0, 0);

    pub fn borrowing(text: &str) -> Buf {
        Buf(text.as_ptr(), text.len(), 0)
    }

    pub unsafe fn text(self) -> String {
        match self.1 {
            0 => String::new(),
            len => String::from_utf8_lossy(std::slice::from_raw_parts(self.0, len)).into_owned(),
        }
    }
}

#[repr(C)]
pub struct Message {
    pub id: u64,
    pub kind: Buf,
    pub session: Buf,
    pub payload: Buf,
    pub chunk: Buf,
}

type Request = unsafe extern "C" fn(*mut c_void, &Message, u32, &mut Buf) -> i32;
type OneWay = unsafe extern "C" fn(*mut c_void, &Message, &mut Buf) -> i32;

#[repr(C)]
pub struct Host {
    pub abi_version: u32,
    pub size: u32,
    pub ctx: *mut c_void,
    pub request: Request,
    pub notify: OneWay,
    pub respond: OneWay,
    pub refuse: unsafe extern "C" fn(*mut c_void, *const u8, usize),
    pub free: unsafe extern "C" fn(Buf),
    pub release: unsafe extern "C" fn(*mut c_void),
}

#[repr(C)]
pub struct Controller {
    pub abi_version: u32,
    pub size: u32,
    pub open: unsafe extern "C" fn(&Host, &mut Buf) -> *mut c_void,
    pub request: Request,
    pub notify: OneWay,
    pub respond: OneWay,
    pub close: unsafe extern "C" fn(*mut c_void, u32, &mut Buf) -> i32,
    pub free: unsafe extern "C" fn(Buf),
}

pub type Entry = extern "C" fn() -> &'static Controller;
pub const RTLD_NOW: c_int = 2;

extern "C" {
    pub fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    pub fn dlsym(library: *mut c_void, name: *const c_char) -> Option<Entry>;
}
