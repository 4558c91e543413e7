//! libFuzzer's C interface.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_uint};
use std::sync::OnceLock;
use std::{ptr, slice};

use parking_lot::Mutex;

use crate::phrases::Phrases;

/// Runs an input, and says whether it may join the corpus.
pub type Test = Box<dyn FnMut(&[u8]) -> bool + Send>;
type Callback = unsafe extern "C" fn(*const u8, usize) -> c_int;

static FUZZER: OnceLock<(Mutex<Test>, Option<Phrases>)> = OnceLock::new();

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(count: *mut c_int, arguments: *mut *mut *mut c_char, test: Callback) -> c_int;
    fn LLVMFuzzerMutate(data: *mut u8, size: usize, capacity: usize) -> usize;
}

pub fn run(arguments: Vec<String>, phrases: Option<Phrases>, test: impl FnMut(&[u8]) -> bool + Send + 'static) {
    FUZZER.get_or_init(|| (Mutex::new(Box::new(test)), phrases));
    let arguments = std::env::args().take(1).chain(arguments);
    let mut arguments: Vec<_> =
        arguments.map(|text| CString::new(text).expect("it was a C string").into_raw()).collect();
    let mut count = arguments.len() as c_int;
    arguments.push(ptr::null_mut());
    // SAFETY: these are the arguments of a C `main`, and outlive the call.
    unsafe { LLVMFuzzerRunDriver(&mut count, &mut arguments.as_mut_ptr(), test_one) };
}

unsafe extern "C" fn test_one(data: *const u8, size: usize) -> c_int {
    // SAFETY: libFuzzer lends `size` bytes, and never a null pointer.
    let input = unsafe { slice::from_raw_parts(data, size) };
    if (*FUZZER.wait().0.lock())(input) { 0 } else { -1 }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMFuzzerCustomMutator(data: *mut u8, size: usize, capacity: usize, seed: c_uint) -> usize {
    // SAFETY: libFuzzer lends `size` bytes, in a buffer that has room for `capacity`.
    unsafe {
        let text = str::from_utf8(slice::from_raw_parts(data, size)).ok();
        let changed = FUZZER.wait().1.as_ref().zip(text).and_then(|(phrases, text)| phrases.change(text, seed.into()));
        match changed.filter(|text| text.len() <= capacity) {
            Some(text) => {
                ptr::copy_nonoverlapping(text.as_ptr(), data, text.len());
                text.len()
            }
            None => LLVMFuzzerMutate(data, size, capacity),
        }
    }
}
