//! What every adapter must do, streamed and not. A new adapter needs a [`wire::Wire`] and a line below.

mod failures;
mod framing;
mod replies;
pub mod requests;
pub mod rig;
pub mod wire;
pub mod wires;

macro_rules! contract {
    ($($adapter:ident: $wire:expr,)*) => {$(
        mod $adapter {
            mod whole {
                cases!($wire, false);
            }
            mod streamed {
                cases!($wire, true);
            }
        }
    )*};
}

macro_rules! cases {
    ($wire:expr, $streamed:expr) => {
        cases!($wire, $streamed;
            requests::settings_reach_the_provider,
            requests::extra_headers_and_body_are_sent,
            requests::tool_choice_is_sent_only_with_tools,
            requests::opaque_data_goes_back_to_its_model_alone,
            requests::a_history_from_elsewhere_is_accepted,
            requests::a_schema_is_native_unless_tools_are_needed,
            requests::a_refused_schema_falls_back_to_done,
            replies::text_is_read,
            replies::calls_are_read,
            replies::usage_includes_cache_and_reasoning,
            replies::missing_usage_is_estimated,
            replies::endings_are_told_apart,
            replies::rate_headers_are_read,
            framing::any_framing_is_read,
            framing::a_redirect_within_the_origin_keeps_the_request,
            framing::broken_characters_do_not_lose_a_reply,
            framing::counts_may_be_strings,
            framing::arguments_keep_their_digits,
            framing::tagged_reasoning_is_no_part_of_the_text,
            framing::no_damage_to_a_reply_causes_a_panic,
            failures::errors_have_their_class,
            failures::a_rate_limit_is_waited_out,
            failures::an_error_after_a_success_is_that_error,
            failures::a_web_page_is_a_clear_error,
            failures::an_oversize_reply_is_a_clear_error,
            failures::half_a_reply_is_never_an_answer,
            failures::silence_is_a_timeout,
            failures::secrets_stay_out_of_errors,
            failures::a_redirect_elsewhere_is_not_followed,
        );
    };
    ($wire:expr, $streamed:expr; $($topic:ident::$case:ident,)*) => {
        use crate::contract::wires;
        $(
            #[tokio::test]
            async fn $case() {
                crate::contract::$topic::$case(crate::contract::rig::Rig::new(&$wire, $streamed)).await;
            }
        )*
    };
}

contract! {
    anthropic: wires::Anthropic,
    azure: wires::Chat::Azure,
    chat: wires::Chat::Compatible,
    gemini: wires::Gemini,
    openrouter: wires::Chat::OpenRouter,
    responses: wires::Responses,
}
