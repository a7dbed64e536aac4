//! `convoke._native`: starts work from a request in JSON, and gives its events in JSON.
//!
//! No thread of the runtime ever calls Python or takes its lock. Python waits on a socket, takes the events, and runs its
//! own tools. `convoke/_native.pyi` has the types.

#![cfg(feature = "extension")]

mod agent;
mod batch;
mod error;
mod logs;
mod outbox;
mod report;
mod run;
mod runtime;
mod tool;
mod work;

use std::ffi::OsString;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pyo3::create_exception!(
    convoke,
    Error,
    pyo3::exceptions::PyException,
    "Bad usage, config or input, or a loom that has failed. A row or a run that fails is a result, and not this."
);

/// Runs the `convoke` command, and returns its exit status.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| convoke::cli::main(arguments))
}

/// Closes the loom, and stops MCP servers.
#[pyfunction]
fn close(py: Python<'_>) {
    py.detach(runtime::close);
}

#[pymodule]
#[pyo3(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("Error", module.py().get_type::<Error>())?;
    module.add_class::<work::Work>()?;
    module.add_function(wrap_pyfunction!(close, module)?)?;
    module.add_function(wrap_pyfunction!(command, module)?)
}
