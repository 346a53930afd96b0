// Package idem is the runtime under the code that idemgen generates: a [Client]
// that gives each call one key and retries it, and a [Server] that acts on each
// key once.
//
// Every call ends in one of three ways, which [OutcomeOf] tells apart:
//
//   - [Succeeded]: it took effect.
//   - [Failed]: it did not, and never will.
//   - [Unknown]: it may have. If it is [Retryable], call again under [KeyOf] the error.
//     A client with [WithResolve] has already resolved the key where that is safe.
//
// Applications mostly use the outcomes, the errors, the ContextWith functions and
// the options. [Method] and [Handler] are for generated code and adapters;
// [Store], [Transport] and [Observer] are for those who write one.
package idem
