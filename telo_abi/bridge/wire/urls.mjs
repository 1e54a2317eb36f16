// The canonical text of a Telo.Url. It is not the WHATWG's, so `URL` cannot judge it.

import { isIPv6 } from "node:net";

const PARTS = new RegExp(
  "^[a-z][a-z0-9+.-]*:" +
    "(?://(?:(?<user>[^:/?@]*)(?::(?<password>[^/?@]*))?@)?" +
    "(?:\\[(?<address>[^\\]%]*)\\]|(?<host>[^:/?@]*))(?::(?<port>[1-9]\\d{0,4}))?(?=[/?]|$)|(?!//))" +
    "(?<path>[^?]*)(?:\\?(?<query>.+))?$",
);

/**
 * The unescaped component. Throws unless exactly the reserved bytes are escaped.
 * @param {string} text
 */
function component(text) {
  const plain = decodeURIComponent(text);
  const escaped = encodeURIComponent(plain).replace(
    /[!'()*]/g,
    (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`,
  );
  if (escaped !== text) throw new URIError("not canonical");
  return plain;
}

/** @param {string} query */
function isSortedQuery(query) {
  let previous = "";
  return query.split("&").every((entry) => {
    const [key, ...values] = entry.split("=").map(component);
    const follows = values.length === 1 && key > previous;
    previous = key;
    return follows;
  });
}

/** @param {string} text */
export function isCanonicalUrl(text) {
  const parts = PARTS.exec(text)?.groups;
  if (!parts) return false;
  const { user = "", password = "", host = "", address, port = "1", path, query } = parts;
  try {
    [user, password, ...path.split("/")].forEach(component);
    return (
      !component(host).includes(":") &&
      (address === undefined || isIPv6(address)) &&
      Number(port) <= 65535 &&
      (query === undefined || isSortedQuery(query))
    );
  } catch {
    return false;
  }
}
