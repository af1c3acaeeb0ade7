// Package sim tests the shipped commit protocol and table services in a deterministic simulation.
//   - One seed gives one run: who is there, whose request lands next, and which faults strike.
//   - After every step, a model of Hudi's reader that shares no code with ours checks the promises.
//   - Each fence of the protocol is shown to matter: with it taken out, some seed fails.
//
// It consists of tests only. docs/simulation.md says how to run and replay them.
package sim
