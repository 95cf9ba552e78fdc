// Controls with their labels.

import type { ComponentChildren } from "preact";

interface Control<T> {
  label: string;
  value: T;
  onChange(value: T): void;
}

interface TextProps extends Control<string> {
  placeholder?: string;
  required?: boolean;
  isCode?: boolean;
}

export function TextInput({ label, value, onChange, placeholder, required, isCode }: TextProps) {
  return (
    <label class="field">
      <span>{label}</span>
      <input
        type="text"
        class={isCode ? "code" : undefined}
        value={value}
        placeholder={placeholder}
        required={required}
        autocomplete="off"
        autocapitalize="off"
        spellcheck={false}
        onInput={(event) => onChange(event.currentTarget.value)}
      />
    </label>
  );
}

interface SelectProps extends Control<string> {
  /** A value, or a value and its text. */
  options: (string | [string, string])[];
  look?: "field" | "inline" | "bare";
}

export function Select({ label, value, onChange, options, look = "field" }: SelectProps) {
  const pairs = options.map((it) => (typeof it === "string" ? ([it, it] as const) : it));
  // A URL may name what is not on offer, and the control must still show it.
  if (!pairs.some((it) => it[0] === value)) pairs.push([value, value]);
  return (
    <label class={look}>
      <span class={look === "bare" ? "unseen" : undefined}>{label}</span>
      <select
        aria-label={label}
        value={value}
        onChange={(event) => onChange(event.currentTarget.value)}
      >
        {pairs.map(([value, text]) => (
          <option key={value} value={value}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}

export function Checkbox(props: Omit<Control<boolean>, "label"> & { children: ComponentChildren }) {
  return (
    <label class="check">
      <input
        type="checkbox"
        checked={props.value}
        onChange={(event) => props.onChange(event.currentTarget.checked)}
      />
      {props.children}
    </label>
  );
}

/** One of a few choices, side by side. */
export function Segments<T extends string>(props: Control<T> & { options: readonly T[] }) {
  return (
    <fieldset class="segments">
      <legend class="unseen">{props.label}</legend>
      {props.options.map((option) => (
        <label key={option}>
          <input
            type="radio"
            name={props.label}
            checked={option === props.value}
            onChange={() => props.onChange(option)}
          />
          <span class="sentence">{option}</span>
        </label>
      ))}
    </fieldset>
  );
}

export function Form(props: { class?: string; onSubmit(): void; children: ComponentChildren }) {
  const submit = (event: Event) => {
    event.preventDefault();
    props.onSubmit();
  };
  return (
    <form class={props.class ?? "stack"} onSubmit={submit}>
      {props.children}
    </form>
  );
}
