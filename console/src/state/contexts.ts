// What the components of a page share.

import { type Context, createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Collection } from "../api/collection";
import type { Rights } from "../api/rights";
import type { Pin, Status } from "../api/types";

export interface OpenCollection {
  name: string;
  api: Collection;
  status: Status;
  pins: Pin[];
  /** It changes with every commit. */
  version: string;
  /** The one to read, if the token has several. */
  prefix?: string;
  /** For use after a change, so that it shows at once. */
  refresh(): void;
}

export const RightsContext = createContext<Rights | null>(null);
export const CollectionContext = createContext<OpenCollection | null>(null);

function useProvided<T>(context: Context<T | null>): T {
  const value = useContext(context);
  if (!value) throw new Error("a component is outside its provider");
  return value;
}

export const useRights = () => useProvided(RightsContext);
export const useCollection = () => useProvided(CollectionContext);
