//! What counts as a secret. Environments, file tools, contexts, folder batches, redaction and confinement all ask here.

mod files;
mod values;
mod variables;

pub use files::{holds_private_key, is_credential_file, is_credential_folder, is_dotenv};
pub use variables::{in_private_variable, in_variable, is_secret_name, is_secret_variable};
