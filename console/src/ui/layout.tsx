import type { ComponentChildren } from "preact";

interface CardProps {
  title: string;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Card({ title, actions, children }: CardProps) {
  return (
    <section class="card stack" aria-label={title}>
      <header class="row">
        <h2 class="grow">{title}</h2>
        {actions}
      </header>
      {children}
    </section>
  );
}

export function Fact({ name, children }: { name: string; children: ComponentChildren }) {
  return (
    <div>
      <dt>{name}</dt>
      <dd>{children}</dd>
    </div>
  );
}

/** It scrolls sideways where the page is too narrow for it. */
export function Table({ columns, children }: { columns: string[]; children: ComponentChildren }) {
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column}>{column}</th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}

export function NavLink(props: { href: string; isCurrent: boolean; children: ComponentChildren }) {
  return (
    <a href={props.href} aria-current={props.isCurrent ? "page" : undefined}>
      {props.children}
    </a>
  );
}

/** With no link, there is nothing in that direction. */
export function Pager(props: { previous?: string; next?: string; children?: ComponentChildren }) {
  if (!props.previous && !props.next) return null;
  const step = (text: string, href?: string) => (
    <a class="button" href={href} aria-disabled={!href}>
      {text}
    </a>
  );
  return (
    <nav class="row spread" aria-label="Pages">
      {step("Previous", props.previous)}
      <span class="quiet">{props.children}</span>
      {step("Next", props.next)}
    </nav>
  );
}
