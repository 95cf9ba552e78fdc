import { useEffect, useRef, useState } from "preact/hooks";
import { fieldNames, vectorsOf } from "../api/schema";
import type { Status } from "../api/types";
import { useCollection } from "../state/contexts";
import { dialogLink } from "../ui/Dialog";
import { Checkbox, Segments, Select, TextInput } from "../ui/inputs";
import { FilterBox } from "./FilterBox";
import type { FilterError } from "./filter";
import { ask, canEmbed, MODES, type Question, roleOfWords } from "./question";

export function QuestionForm({ question, mistake }: { question: Question; mistake?: FilterError }) {
  const { status } = useCollection();
  // On a phone, the options would leave no room for the results.
  const [isOpen, setOpen] = useState(false);
  const role = roleOfWords(question, status);
  const canRank = vectorsOf(status).length + fieldNames(status, "text").length > 0;
  const flag = (isOn: boolean) => (isOn ? "on" : undefined);
  return (
    <search class="question">
      <div class="row">
        {(role.asText || role.asVector || role.asPrefix) && (
          <WordsBox words={question.words} isPrefix={role.asPrefix} />
        )}
        {question.mode !== "text" && <Likeness question={question} />}
        {canRank && (
          <Segments
            label="Rank by"
            options={MODES}
            value={question.mode}
            onChange={(mode) => ask({ mode: mode === "text" ? undefined : mode })}
          />
        )}
      </div>
      <div class="row top">
        <FilterBox filter={question.filter} mistake={mistake} />
        <button
          type="button"
          class="disclose"
          aria-expanded={isOpen}
          onClick={() => setOpen(!isOpen)}
        >
          Options
        </button>
        <div class="row options">
          {role.asText && (
            <>
              <Checkbox
                value={question.typos}
                onChange={(on) => ask({ typos: on ? undefined : "off" })}
              >
                Typos
              </Checkbox>
              <Checkbox value={question.allTerms} onChange={(on) => ask({ all: flag(on) })}>
                All words
              </Checkbox>
              <Checkbox value={question.syntax} onChange={(on) => ask({ syntax: flag(on) })}>
                <span title={'"a phrase", +must, -not, prefix* and field:word'}>Operators</span>
              </Checkbox>
            </>
          )}
          <Select
            look="inline"
            label="Sort"
            options={sortOrders(status)}
            value={question.sort}
            onChange={(sort) => ask({ sort })}
          />
          <a class="button" href={dialogLink("copy")}>
            Copy query
          </a>
        </div>
      </div>
      {question.mode !== "text" && !question.like && !role.asVector && (
        <p class="quiet">
          Say what the documents should be like, or press “More like this” on one.
        </p>
      )}
    </search>
  );
}

function sortOrders(status: Status): [string, string][] {
  const fields = fieldNames(status, "int", "float", "time", "keyword", "bool");
  const bothWays = (field: string): [string, string][] => [
    [`${field}:asc`, `${field} ↑`],
    [`${field}:desc`, `${field} ↓`],
  ];
  return [["", "best first"], ...fields.flatMap(bothWays)];
}

/** The key `/` leads here from anywhere on the page. */
function WordsBox({ words, isPrefix }: { words: string; isPrefix: boolean }) {
  const box = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const focus = (event: KeyboardEvent) => {
      const isTyping =
        event.target instanceof Element && event.target.matches("[type=text], [type=search]");
      if (event.key !== "/" || isTyping) return;
      event.preventDefault();
      box.current?.select();
    };
    addEventListener("keydown", focus);
    return () => removeEventListener("keydown", focus);
  }, []);
  return (
    <input
      ref={box}
      type="search"
      class="words"
      aria-label="Search"
      aria-keyshortcuts="/"
      placeholder={isPrefix ? "Keys that start with…" : "Search as you type…"}
      autocomplete="off"
      autocapitalize="off"
      spellcheck={false}
      value={words}
      onInput={(event) => ask({ q: event.currentTarget.value }, "words")}
    />
  );
}

function Likeness({ question }: { question: Question }) {
  const { status } = useCollection();
  const names = vectorsOf(status).map(([name]) => name);
  const sources = names.length > 0 ? "a key, or a vector such as [0.1, 0.7]" : "a document's key";
  return (
    <div class="likeness row">
      <TextInput
        isCode
        label="Like"
        placeholder={canEmbed(question, status) ? `the words, or ${sources}` : sources}
        value={question.like}
        onChange={(like) => ask({ like }, "like")}
      />
      {names.length > 1 && (
        <Select
          look="inline"
          label="Vector"
          options={names}
          value={question.using ?? ""}
          onChange={(using) => ask({ using })}
        />
      )}
    </div>
  );
}
