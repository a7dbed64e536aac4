//! What declared agents get of the sandbox, which a build may leave out.

use std::sync::Arc;

use convoke_actors::AgentBuilder;
use convoke_config::AgentConfig;
use convoke_tools::Tool;

use crate::Error;

/// The name of the [`eval`] tool. A config may use it in any build, and then hears what is missing.
pub(crate) const EVAL: &str = "eval";

#[cfg(feature = "sandbox")]
pub(crate) fn eval() -> Option<Arc<dyn Tool>> {
    Some(Arc::new(convoke_sandbox::Eval::default()))
}

#[cfg(not(feature = "sandbox"))]
pub(crate) fn eval() -> Option<Arc<dyn Tool>> {
    None
}

/// Gives an agent the medium that it declares.
#[cfg(feature = "sandbox")]
pub(crate) fn equip(builder: AgentBuilder, declared: &AgentConfig) -> Result<AgentBuilder, Error> {
    Ok(if declared.writes_code { builder.medium(convoke_sandbox::CodeMedium::new()) } else { builder })
}

#[cfg(not(feature = "sandbox"))]
pub(crate) fn equip(builder: AgentBuilder, declared: &AgentConfig) -> Result<AgentBuilder, Error> {
    let (needed, fix) = match declared.writes_code {
        true => ("the code medium", "remove its `medium`"),
        false if declared.tools.iter().any(|name| name == EVAL) => {
            ("`eval`", "add that to its `disable_tools`")
        }
        false => return Ok(builder),
    };
    let id = &declared.id;
    let why = format!(
        "agent `{id}` uses {needed}, which needs convoke's `sandbox` feature; turn that on, or {fix}"
    );
    Err(Error::Setup(Box::<dyn std::error::Error + Send + Sync>::from(why).into()))
}
