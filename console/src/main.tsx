// Esker's console. Directories, lowest first; each imports only from those before it:
//
// - `lib`: exact JSON, keys and formats. It knows neither the daemon nor the page.
// - `api`: the HTTP API.
// - `state`: the URL, and hooks for questions and actions.
// - `ui`: components that several pages use.
// - `time`: the timeline, and the dialogs that act on a moment.
// - `search`, `document`, `collections`, `health`: the pages.
// - `collection`: the frame around one collection's pages, with its overview and its feed.
// - `App.tsx`: the token, and which page a URL names.

import { render } from "preact";
import { App } from "./App";

render(<App />, document.body.appendChild(document.createElement("div")));
