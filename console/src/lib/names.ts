// The names of collections, whose namespace may be left out if it is `default`.

export const fullName = (name: string) => (name.includes("/") ? name : `default/${name}`);
export const shortName = (name: string) => name.replace(/^default\//, "");
