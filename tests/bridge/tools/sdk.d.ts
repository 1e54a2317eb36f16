// The kernel supplies it at run time, and the bridge tests for each member that it uses.
declare module "@telorun/sdk";
