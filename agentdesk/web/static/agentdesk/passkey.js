// Asks the browser for a passkey, and sends its answer with the page's form.
"use strict";

{
  const form = document.querySelector("[data-passkey]");
  const failure = document.getElementById("passkey-failed");
  const reasons = {
    NotAllowedError: "No passkey answered: the request was cancelled, timed out, or found none for this desk.",
    InvalidStateError: "This device already holds one of your passkeys for this desk.",
  };

  const toBytes = (text) => Uint8Array.from(atob(text.replace(/-/g, "+").replace(/_/g, "/")), (c) => c.charCodeAt(0));
  const toText = (bytes) =>
    btoa(String.fromCharCode(...new Uint8Array(bytes))).replace(/\+/g, "-").replace(/\//g, "_").replace(/=/g, "");

  async function askPasskey() {
    if (!window.PublicKeyCredential) throw new Error("This browser offers no passkeys at this address.");
    const publicKey = JSON.parse(form.dataset.passkey);
    publicKey.challenge = toBytes(publicKey.challenge);
    for (const named of publicKey.allowCredentials ?? [publicKey.user, ...publicKey.excludeCredentials]) {
      named.id = toBytes(named.id);
    }
    const { id, type, response } = await navigator.credentials[publicKey.user ? "create" : "get"]({ publicKey });
    const parts = ["clientDataJSON", ...(publicKey.user ? ["attestationObject"] : ["authenticatorData", "signature"])];
    return { id, rawId: id, type, response: Object.fromEntries(parts.map((part) => [part, toText(response[part])])) };
  }

  async function askAndSend() {
    failure.hidden = true;
    try {
      form.elements.credential.value = JSON.stringify(await askPasskey());
      form.submit();
    } catch (error) {
      failure.querySelector("span").textContent = `${reasons[error.name] ?? error.message} Nothing was done.`;
      failure.hidden = false;
    }
  }

  document.getElementById("ask-passkey").addEventListener("click", askAndSend);
  askAndSend();
}
