import { useState } from "preact/hooks";
import { setToken } from "./api/token";
import { useTitle } from "./state/useTitle";
import { Form } from "./ui/inputs";
import { Failure } from "./ui/states";

export function SignIn({ refusal }: { refusal?: Error }) {
  const [secret, setSecret] = useState("");
  useTitle("Sign in");
  return (
    <Form class="card stack narrow" onSubmit={() => setToken(secret.trim())}>
      <h1>Sign in</h1>
      <p class="quiet">
        This daemon needs a token, which <code>esker token add</code> makes. The console keeps it
        until you close this tab.
      </p>
      <label class="field">
        <span>Token</span>
        <input
          type="password"
          placeholder="esker_…"
          pattern="\s*[!-~]+\s*"
          required
          value={secret}
          onInput={(event) => setSecret(event.currentTarget.value)}
        />
      </label>
      <Failure error={refusal} />
      <button type="submit" class="primary">
        Sign in
      </button>
    </Form>
  );
}
