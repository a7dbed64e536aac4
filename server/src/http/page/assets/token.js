// The service's bearer token, kept for as long as the tab lives.

import { field, form } from "./dialog.js";
import { h } from "./dom.js";
import { stored } from "./storage.js";

const kept = stored("sessionStorage", "convoke.token");
let asking = null;

// A service that made its own token prints the page's address with it. A fragment is sent to no server.
function takeFromAddress() {
  const [, given] = location.hash.match(/^#token=(\w+)$/) ?? [];
  if (!given) return false;
  kept.set(given);
  history.replaceState(null, "", location.pathname + location.search);
  return true;
}

takeFromAddress();
addEventListener("hashchange", () => takeFromAddress() && location.reload());

export const token = kept.get;

export function forgetToken() {
  kept.set(null);
  location.reload();
}

/** Resolves once a token has been given. Requests that are refused together share one question. */
export function askForToken() {
  asking ??= new Promise((resolve) => {
    form({
      title: "This service needs a token",
      verb: "Continue",
      required: true,
      error: token() && "The service refused that token.",
      fields: () =>
        field(
          "Token",
          h("input", { name: "token", type: "password", required: true, pattern: "[ -~]+", autocomplete: "off" }),
          "The value of CONVOKE_TOKEN, or the token that the service printed. It is kept until this tab closes.",
        ),
      submit(values) {
        kept.set(values.token.trim());
        asking = null;
        resolve();
      },
    });
  });
  return asking;
}
