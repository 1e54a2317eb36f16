// A JavaScript resource for Python to call.

import { InvokeError } from "@telorun/sdk";

export const Neighbour = {
  create: () => ({
    async invoke(inputs, { cancellation, zones }) {
      if (inputs.fail) throw new InvokeError("ERR_JS", "JavaScript says no", { n: 1 });
      if (inputs.op === "wait") await new Promise((done) => cancellation.onCancelled(done));
      return inputs.op === "zones" ? zones.map(({ kind }) => kind) : { ...inputs, by: "node" };
    },
  }),
};
