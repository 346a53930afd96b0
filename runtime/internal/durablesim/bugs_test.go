package durablesim

// This file lists the planted bugs. Each drops one rule that a promise rests on.

// A bug is some edits to the runtime, with the promise that the simulation must find broken. Its name is unique.
type bug struct {
	name, promise string
	edits         []edit
}

func plant(name, promise string, edits ...edit) bug { return bug{name, promise, edits} }

const (
	callStepFile = "durable/call.go"
	catchUpFile  = "durable/catchup.go"
	resultFile   = "durable/result.go"
	versionFile  = "durable/version.go"
	jobFile      = "durable/job.go"
	methodFile   = "durable/method.go"
	namedFile    = "durable/named.go"
	outboxFile   = "durable/outbox.go"
	runFile      = "durable/run.go"
	sendFile     = "durable/send.go"
	stepFile     = "durable/step.go"
	callFile     = "internal/journal/call.go"
	lineFile     = "internal/journal/line.go"
	memoryFile   = "internal/journal/memory.go"
	queuesFile   = "internal/journal/memory_queues.go"
	operatorFile = "internal/journal/memory_operations.go"
	topicFile    = "internal/journal/topic.go"
	topicsFile   = "internal/journal/memory_waits.go"
	signalFile   = "durable/signal.go"
	waitFile     = "durable/wait.go"
	workerFile   = "durable/worker.go"
	timingFile   = "durable/timing.go"
	keyFile      = "internal/engine/key.go"
	groupFile    = "internal/groupcommit/groupcommit.go"
	byPosition   = `name = fmt.Sprint(len(ctx.Value(runPositionKey{}).(runPosition).run.reached))`
	keyLastsRule = "switch {\n\tcase !c.method.OutlastsKey("
	answerRule   = "if len(r.unreached) > 0 {\n\t\treturn outcomeOf("
	forgedFence  = `if r := m.rows[run.ID]; r != nil { run.Token = r.fence }`
)

var stepsBugs = []bug{
	// Accepting.
	plant("the claim commits before the request", "P7", before(methodFile, "record, err := m.worker.journal.Accept(",
		`lone := claim; lone.State, lone.Lease, lone.Keep = idem.StateRunning, idem.Forever, idem.Forever
		m.worker.journal.Backend().Memory.Insert(ctx, lone)`)),
	plant("the record's lease ends", "P7", atStart(callFile, "func neverLapsing(",
		`claim.State, claim.Lease, claim.Keep = idemtype.StateRunning, 3*time.Second, idemtype.Forever; return claim`)),
	plant("the record expires before its answer", "P7", atStart(callFile, "func neverLapsing(",
		`claim.State, claim.Lease = idemtype.StateRunning, idemtype.Forever; return claim`),
		never("store/memstore/memstore.go", "reply.Unsettled(e.token, e.reply)")), // As in a release whose purge spares nothing.
	plant("the ttl counts from the request", "P7", atStart(memoryFile, "func (m *memory) answer(", `r.Keep -= m.store.Now().Sub(r.Created)`)),
	plant("a dated key is kept only for the ttl", "P7", atStart(memoryFile, "func (m *memory) answer(", `r.Keep = min(r.Keep, time.Hour)`)),
	plant("a lapsed lease becomes a steps call", "P3", before(memoryFile, "if err == nil && record.Token == claim.Token",
		`m.store.Update(ctx, idemtype.Update{Write: neverLapsing(claim).Write, IfToken: record.Token, IfState: idemtype.StateLapsed})
		record, err = m.store.Get(ctx, claim.ID)`)),

	// Steps.
	plant("steps are matched by position", "P7", atStart(stepFile, "func Tx[", byPosition), atStart(callStepFile, "func Call[", byPosition)),
	plant("a name may be used twice", "P7", never(runFile, "r.reached[name]:")),
	plant("a step may be inside a step", "P7", never(runFile, `inside != ""`)),
	plant("a step may start after the handler has returned", "P7", never(runFile, "r.returned {\n\t\t// This")),
	plant("a step may be inside a step with the handler's context", "P7", never(runFile, "r.running > 0 && nearestMark()")),
	plant("a run that breaks a rule is made again", progress, before(runFile, "r.noteLocked(stuckOn(stepFailed(name, broken)))", `r.noteLocked(outcomeOf(broken)); return broken`)),
	plant("a result need not decode whole", "P3", before(resultFile, "if jsoncodec.DecodeStrictly(", `return jsoncodec.Decode(result.Body, &s.value)`)),
	plant("the first run gets a result undecoded", "P7", before(resultFile, "if err := intact.Compare(", `s.value = value`)),
	plant("a value may come back changed", "P7", before(resultFile, "if err := intact.Compare(", `return nil`)),
	plant("a step runs though its result can never arrive", "P7", never(stepFile, "err != nil {\n\t\to = stuckOn(")),
	plant("a Tx commits before its result", "P7", before(stepFile, "return !failed, tx.CommitStep(", `if !failed {
		if err := tx.Commit(ctx, idem.Commit{}); err != nil { return false, err }
		return true, s.worker.journal.Record(ctx, s.call, journal.Step{Name: name, Kind: journal.StepTx, Result: s.encoded}) }`)),
	plant("a declined Tx keeps its writes", "P3", atStart(memoryFile, "func (t memoryTx) CommitStep(", `discard = false`)),
	plant("a Call's start is not recorded", "P3", atStart(memoryFile, "func (m *memory) Record(", `if step.Result == nil { return nil }`)),
	plant("each run has its own step keys", "P7", atStart(callStepFile, "func (c outsideCall[T]) key(", `return fmt.Sprint(c.name, c.call.Token)`)),
	plant("a Call that has a result runs again", "P7", edit{stepFile, "earlier.Result != nil {", `!(PLANTED && earlier.Kind != journal.StepTx) && `, false}),
	plant("a sibling's failure cancels a step", progress, before(stepFile, "values := context.WithValue(", `
		_ = engine.CatchPanic(func() error { o = execute(context.WithValue(ctx, runPositionKey{}, runPosition{s.run, name}), s); return nil })
		return s.value, errors.Join(o.cause, s.failure)`)),
	plant("any error is a step's result", "P3", before(resultFile, "if err == nil {\n\t\terr = s.encodeValue(",
		`if err != nil { return s.encode(reply.Reply{Kind: reply.Failure, Status: 402, Code: "declined"}) }`)),
	plant("steps start after one has no result", "P7",
		never(runFile, "r.steps.ending != answered {\n\t\tr.noteLateStep("), never(runFile, "r.steps.ending != answered {\n\t\tr.endStepLocked(")),
	plant("a run answers though a step has no result", "P3", never(runFile, "steps.ending != answered {\n\t\tif")),
	plant("a run that was taken over commits a Tx", "P7", atStart(memoryFile, "func (t memoryTx) CommitStep(", `m := t.journal; `+forgedFence)),
	plant("a run that was taken over starts a Call", "P7", atStart(memoryFile, "func (m *memory) Record(",
		`if m.rows[run.ID] == nil { return nil }; `+forgedFence)),
	plant("a run that was taken over answers", "P7", atStart(memoryFile, "func (m *memory) Answer(", forgedFence)),
	plant("a takeover reads the steps before it moves the fence", "P7",
		before(methodFile, "steps, err := m.worker.journal.TakeOver(", `steps, _ := m.worker.journal.Steps(ctx, held.ID)
		if _, err := m.worker.journal.TakeOver(ctx, held.Call); err != nil { return outcomeOf(err) }
		return newRun(m, held, served, steps).runAndRecordAnswer(ctx)`)),

	// The provider's memory.
	plant("a Call is sent again after key-lasts", "P7", before(callStepFile, keyLastsRule, `age = 0`)),
	plant("key-lasts need not cover the run", "P7", before(callStepFile, keyLastsRule, `age -= c.lease + c.timeout`)),
	plant("each rerun renews a Call's start", "P7", before(memoryFile, "r.steps[i] = step", `step.Started = now`)),
	plant("no Call is ever sent again", progress, before(callStepFile, keyLastsRule, `age += keyLasts`)),

	// Answering.
	plant("the answer does not wait for steps", "P7", never(runFile, "busy {")),
	plant("an answer may skip a started Call", "P7", before(runFile, answerRule,
		`if len(r.unreached) == 1 && r.earlier[r.unreached[0]].Result == nil && !answer.Failed() { r.unreached = nil }`)),
	plant("a failure may skip a recorded step", "P3", before(runFile, answerRule, `if answer.Failed() { r.unreached = nil }`)),

	// Recovering.
	plant("the first run's lease never lapses", progress, atStart(memoryFile, "func (m *memory) Accept(", `hold = Never`)),
	plant("a worker runs a request that it can't decode whole", "P7", before(methodFile, "return err == nil && bytes.Equal(", `return err == nil`)),
	plant("Resolve seals a steps call", "P7", before("internal/engine/resolve.go", "return c.replay(ctx, record)\n\tcase ageKnown",
		`if record.State == idemtype.StateRunning { record.State = idemtype.StateIndeterminate }`)),
	plant("a call is run past its recover-for", "P7", atStart(callFile, "func (c Call) Stuck(", `return c.Due.IsZero()`)),
	plant("a pause after a claim does not count against the run", "P7", atStart(jobFile, "func (j *job) keepLease(", `held.asked = time.Now()`)),
	plant("a stuck call is not listed", "P7", edit{operatorFile, "c.ID > filter.AfterID", `!(PLANTED && c.Stuck()) && `, false}),
	plant("a started Call is resumed without a finding", progress, never("idemops/resume.go", "!found[step.Name] {")),
	plant("resuming does not shut out a live run", "P7", before(operatorFile, "if r.fence = r.Token;", `defer func(old int64) { r.fence = old }(r.fence)`)),
	plant("settling does not shut out a live run", "P3", atStart(memoryFile, "func (t memoryTx) CommitStep(",
		`if record, _ := t.journal.store.Get(ctx, run.Record); reply.IsOperatorToken(record.Token) { return t.Tx.Commit(ctx, idemtype.Commit{Discard: discard}) }`)),
	plant("an operator acts on a call that has changed", "P3", never("idemops/unfinished.go", "current.Version != c.versionOfRows()")),
}

var deploysBugs = []bug{
	// Catching up.
	plant("a new step does not wait to catch up", "P7", atStart(catchUpFile, "func (r *run) awaitCatchUp(", `return`)),
	plant("a new step does not wait for a Call that has only started", "P7", before(catchUpFile, "c.unreached = append(", `if step.Result == nil { continue }`)),
	plant("a success may skip a recorded step", "P7", before(runFile, answerRule, `if !answer.Failed() { r.unreached = nil }`)),
	plant("a new step starts when its wait is given up", "P7", before(catchUpFile, "r.noteLocked(stalled)", `r.endWait(); return`)),
	plant("a new step is refused without a wait", progress, before(catchUpFile, "changes, patience, stalled :=", `r.noteLocked(outcomeOf(r.anotherPath("hurried"))); return`)),
	plant("the wait is given up while a step is at work", progress, edit{catchUpFile, "r.running > len(r.waiting)", "!PLANTED && ", false}),

	// Versions.
	plant("all versions share a queue", "P7", before(methodFile, "storeCtx, end := m.observeStoring(", `call.Queue = m.lane.queues[0]`)),
	plant("a worker serves a higher version", "P7", before(versionFile, "for _, start := range", `raised := *method; raised.Dedupe.Version = 2; method = &raised`)),
	plant("a worker serves only its own version", progress, atStart("durable/dispatcher.go", "func (d *dispatcher) claim(",
		`if len(shares) > 0 && len(d.lane.queues) > 2 && shares[0].Line.Queue == d.lane.queues[0] {
			for _, share := range shares { d.lane.scheduler.Claimed(share, journal.Yield{}) }
			return nil }`)),
	plant("Version is the worker's", progress, before(versionFile, "return at.run.version()", `return at.run.method.Dedupe.Version`)),
}

var providersBugs = []bug{
	plant("a query does not wait", "P7", never(callStepFile, "wait > 0")),
	plant("a query does not wait for a request that is on its way", "P7", before(callStepFile, "if wait := quietAt", `quietAt = quietAt.Add(-journal.ArrivalMargin)`)),
	plant("a query does not wait for the last run to end", "P7", before(callStepFile, "if wait := quietAt", `quietAt = quietAt.Add(-c.timeout)`)),
	plant("the wait for a query counts from the first send", "P7", before(callStepFile, "quietAt := ", `earlier.Updated = earlier.Started`)),
	plant("a step is sent again without a query", "P7", before(callStepFile, "return outcomeOf(c.queryAndRecord(", `return outcomeOf(c.sendAndRecord(ctx))`)),
	plant("a query that fails has found nothing", "P7", before(callStepFile, "switch {\n\tcase nothing:", `nothing = err != nil`)),
	plant("a query that finds nothing is a success", "P7", before(callStepFile, "if nothing = err == nil", `found = true`)),
	plant("a query's result is not recorded", "P7", before(callStepFile, "switch {\n\tcase nothing:", `if err == nil { return nil }`)),
	plant("the start of a second send is not recorded", "P7", before(memoryFile, "r.steps[i] = step", `if step.Result == nil { return }`)),
	plant("a step's own key-lasts is ignored", "P7", before(callStepFile, "return options.keyLasts", `if len(opts) > 0 { return 1 << 60 }`)),
	plant("CallOrQuery takes the method's key-lasts by default", "P7", before(callStepFile, "return outsideCall[T]{step: s, send: send, query: query}",
		`opts = append([]CallOption{KeyLasts(s.method.Dedupe.KeyLasts)}, opts...)`)),
	plant("a step is never queried", progress, before(callStepFile, keyLastsRule, `c.query = nil`)),
}

var crowdsBugs = []bug{
	plant("a write that its group passed over counts as committed", "P7", before(groupFile, "m.inDoubt = inDoubt", `m.committed = true`)),
	plant("a write in doubt counts as committed", "P7", before(groupFile, "m.inDoubt = inDoubt", `if inDoubt != nil { m.committed = true; close(m.settled); continue }`)),
	plant("a write is acknowledged before its group commits", "P7", before(groupFile, "select {", `return nil`)),
}

var waitsBugs = []bug{
	// One verdict for each topic.
	plant("a signal replaces a topic's verdict", "P9", before(topicsFile, "return there, nil", `m.dueTopics.Delete(there); m.topics[mine.id] = mine; return mine, nil`)),
	plant("a signal does not wait for its rival", "P9", before(topicsFile, "return nil, there.ended", `return mine, nil`)),
	plant("a signal takes a rival's word before its commit", "P9", before(topicsFile, "return nil, there.ended", `return there, nil`)),
	plant("a wait sees a signal before its commit", "P9", before(topicsFile, "if t := m.topics[id]; t != nil &&", `if t := m.topics[id]; t != nil { return t.Topic, nil }`)),
	plant("a signal commits apart from its transaction", "P9", never(signalFile, "w.journal.InTx(ctx):"), never(signalFile, "handler.MayRunAgain() &&")),
	plant("a timeout leaves its topic open", "P9", never(waitFile, "err == nil && !topic.Settled")),
	plant("a timeout ignores the signal that has beaten it", "P9", before(waitFile, "return winner, err", `winner.Value = nil`)),
	plant("another value is a duplicate", "P9", before(signalFile, "delivery = TooLate", `if winner.Value != nil { delivery = Duplicate; return nil }`)),
	plant("a signal after the timeout is delivered", "P9", before(signalFile, "delivery = TooLate", `if winner.Value == nil { delivery = Delivered; return nil }`)),
	plant("a duplicate is too late", "P9", before(signalFile, "delivery = Duplicate", `delivery = TooLate; return nil`)),
	plant("a signal whose commit fails is delivered", "P9", before(signalFile, "return delivery, err", `if delivery != 0 { err = nil }`)),
	plant("a wait's result is not recorded", "P9", before(waitFile, "if err := s.worker.journal.Record(", `return outcomeOf(nil)`)),
	plant("a topic is kept for only a week", "P9", atStart(topicFile, "func nextCheck(", `if age < 7*24*time.Hour { return 7*24*time.Hour - age }; age = TopicLasts`)),
	plant("a topic is purged while a call waits on it", "P9", atStart(topicFile, "func nextCheck(", `awaited = false`)),

	// Scopes.
	plant("a wait reads the topic of another scope", "P9", before(topicsFile, "if t := m.topics[id]; t != nil &&",
		`if t := m.topics[TopicID{"tenant 1", id.Name}]; t != nil && t.holder == nil { return t.Topic, nil }`)),
	plant("a signal drops its handler's scope", "P9", before(signalFile, "if options.scope != nil {", `if options.scope == nil { options.scope = new(string) }`)),
	plant("a signal wakes the calls of other scopes", waiting, edit{topicsFile, "r.Record.Scope == t.id.Scope", "PLANTED || ", false}),
	plant("a signal may forget its scope", wakeUp, never(signalFile, `id.Scope == "" &&`)),

	// Waking.
	plant("a run reads its topic before it starts to wait", wakeUp, before(waitFile, "step := journal.Step{Name: w.name", `
		if j := r.worker.journal; w.topic != "" && w.left > 0 {
			if topic, err := j.Topic(ctx, journal.TopicID{Scope: r.call.Record.Scope, Name: w.topic}); err == nil && !topic.Settled {
				if err := j.StartWait(ctx, r.call, journal.Step{Name: w.name, Topic: w.topic}, w.left, r.waitingQueue()); err != nil { return nil, outcomeOf(err) }
				return nil, r.park(w) } }`)),
	plant("a first run does not look for an early signal", wakeUp, before(waitFile, "id, topic, err := ", `if _, started := r.earlier[w.name]; !started && w.left > 0 { return nil, r.park(w) }`)),
	plant("a call is suspended though it has been signalled", wakeUp, never(topicsFile, "r.signalled ||")),
	plant("a signal marks its call and does not wake it", wakeUp, before(topicsFile, "awaited, r.signalled = ", `awaited, r.signalled = true, true; continue`)),
	plant("a signal wakes only one call", wakeUp, before(topicsFile, "awaited, r.signalled = ", `if awaited { continue }`)),
	plant("a timeout wakes no other call", wakeUp, before(topicsFile, "m.dueTopics.Add(t)\n}", `if t.Value == nil { t.due = t.due.Add(TopicLasts) }`)),
	plant("only a signal's own process wakes its calls", wakeUp, never(workerFile, "topics {")),
	plant("RunDue wakes no calls", wakeUp, atStart(signalFile, "func (w *Worker) deliver(", `if !w.running.Load() { return nil }`)),
	plant("a claim leaves the mark of an old signal", waiting, before(queuesFile, "r.Token, r.Attempts, r.signalled", `defer func(old bool) { r.signalled = old }(r.signalled)`)),

	// Deadlines.
	plant("each run saves a deadline", deadline, before(waitFile, "switch earlier, started := ", `if r.call.Attempts > 1 && len(r.earlier) == 1 { clear(r.earlier) }`)),
	plant("a rerun goes by its own timeout", deadline, before(waitFile, "w.left = earlier.Wakes", `earlier.Wakes = r.call.Now.Add(w.left)`)),
	plant("any rerun ends a sleep", deadline, before(waitFile, "w.left = earlier.Wakes", `if w.topic == "" { earlier.Wakes = r.call.Now }`)),
	plant("a call wakes at its last deadline", deadline, before(topicsFile, "r.wakes = slices.MinFunc(",
		`waits = []Step{slices.MaxFunc(waits, func(a, b Step) int { return a.Wakes.Compare(b.Wakes) })}`)),
	plant("a run that was taken over saves a deadline", deadline, atStart(topicsFile, "func (m *memory) StartWait(",
		`if r := m.rows[run.ID]; r != nil && r.fence == r.Token { run.Token = r.Token }`)),

	// Suspending.
	plant("waiting spends the recover-for", waiting, before(topicsFile, "r.Token, r.Attempts, r.LastError, ", `defer func(old time.Time) { r.Deadline = old }(r.Deadline)`)),
	plant("a signal does not start the recover-for", waiting, before(topicsFile, "r.wakes, r.Deadline = now", `defer func(old time.Time) { r.Deadline = old }(r.Deadline)`)),
	plant("a late renewal moves a call that waits", waiting, before(topicsFile, "r.Token, r.Attempts, r.LastError, ", `defer func(old int64) { r.Token = old }(r.Token)`)),
	plant("a run that was taken over suspends its call", waiting, atStart(topicsFile, "func (m *memory) Suspend(",
		`if r := m.rows[run.ID]; r != nil && slices.ContainsFunc(r.steps, Step.Waits) { run.Token = r.Token }`)),
	plant("a wait does not let its siblings go on", waiting, never(waitFile, "r.steps.ending == answered {")),
	plant("a sibling that comes late waits for the wait", waiting, atStart(catchUpFile, "func (r *run) noteLateStep(", `return`)),
	plant("a sibling that came late gets no more time", waiting, never(catchUpFile, "r.followsLateStep() {\n\t\tpatience")),
	plant("a run that is cut off suspends its call", waiting, never(waitFile, "err != nil { // Other steps")),
	plant("a run that outlasts its wait spends the recover-for", waiting, never(topicsFile, "!r.wakes.After(m.store.Now())")),
	plant("a recorded wait does not let the run catch up", waiting, edit{runFile, "earlier.Waits() {", "!PLANTED && ", false}),
	plant("a step may follow a wait that has not ended", waiting, before(runFile, "if r.steps.ending != answered {\n\t\tr.noteLateStep(",
		`if r.steps.ending == suspended { r.steps = outcomeOf(nil) }`)),
	plant("a handler may answer while it waits", waiting, before(runFile, "r.held.Answer = ", `return outcomeOf(r.worker.journal.Answer(ctx, r.call, answer.Encode()))`)),
	plant("a call that waits stays in its queue", waiting, before(topicsFile, "r.Queue = queue", `queue = r.Queue`)),
	plant("a wait starts though another worker has claimed its call", waiting, before(topicsFile, "return hasFence(r, run) &&", `return hasFence(r, run)`)),
	plant("the record of a call that waits expires", "P7", atStart(callFile, "func neverLapsing(",
		`claim.State, claim.Lease = idemtype.StateRunning, idemtype.Forever; return claim`),
		never("store/memstore/memstore.go", "reply.Unsettled(e.token, e.reply)")),
}

var outboxBugs = []bug{
	plant("an entry commits on its own", "P8", atStart(queuesFile, "func (m *memory) Enqueue(", `ctx = context.Background()`)),
	plant("an entry needs no transaction", "P8", never(outboxFile, "!o.worker.journal.InTx(ctx)")),
	plant("an entry is stored after the commit", "P8", before(outboxFile, "err = o.worker.journal.Enqueue(", `
		idem.AfterCommit(ctx, func(context.Context) { o.worker.journal.Enqueue(context.Background(), entry, timing) })
		return key, nil`)),
	plant("InTx commits in a steps handler", "P8", never("durable/transaction.go", "engine.HandlerOf(ctx).MayRunAgain()")),
	plant("an outbox's name is ignored", "P8", atStart(lineFile, "func QueueOf(", `outbox = ""`)),
	plant("a worker needs no answer function", "P8", before(sendFile, "return served{", `queues = queues[len(queues)-1:]; s.queue = queues[0]`)),
	plant("a worker takes a request that it can't decode whole", "P8", never(sendFile, "!bytes.Equal(fingerprint, entry.Fingerprint)")),
	plant("an entry loses its scope", "P8", before(outboxFile, "entry := journal.Call{", `scope = ""`)),
	plant("an entry is removed before it is sent", "P8", before(sendFile, "sent = s.send(",
		`if s.answer == nil { s.worker.journal.Remove(ctx, []journal.Call{*entry}) }`)),
	plant("a resent entry has a new key", "P8", before(sendFile, "response, err := s.outbox.transport.RoundTrip(", `if entry.Attempts > 1 { request.Key = idem.NewKey() }`)),
	plant("an entry is sent after the ttl", "P8", before(timingFile, "last := sum(", `keyLasts = idem.Forever`)),
	plant("a pause after a claim does not count against the send", "P3", atStart(jobFile, "func (j *job) keepLease(", `held.asked = time.Now()`)),
	plant("a 401 is no outage", progress, atStart(sendFile, "func isFinal(", `if problem.Status == 401 { return true }`)),
	plant("no_method is no outage", progress, atStart(sendFile, "func isFinal(", `if problem.Is(idem.ErrNoMethod) { return true }`)),
	plant("an unknown outcome is given to the answer function", "P8", never(sendFile, "problem.Outcome() != idem.Failed")),
	plant("a failure without an answer function is dropped", "P8", never(sendFile, "s.answer == nil:")),
	plant("the answer function commits before the removal", "P8", before(sendFile, "return true, tx.CommitRemoval(",
		`if err := tx.Commit(ctx, idem.Commit{}); err != nil { return false, err }; return true, s.worker.journal.Remove(ctx, []journal.Call{entry})`)),
	plant("a run that was taken over handles the answer", "P8", atStart(memoryFile, "func (t memoryTx) CommitRemoval(",
		`t.journal.Remove(ctx, []Call{run}); return t.Commit(ctx, idemtype.Commit{})`)),
	plant("an entry is removed though its answer function fails", "P8", before(sendFile, `return fmt.Errorf("the answer function failed`,
		`s.worker.journal.Remove(ctx, []journal.Call{entry})`)),
	plant("an answer leaves no record", "P8", before(memoryFile, "_, _ = store.Insert(ctx,", `return`)),
	plant("an answer's record is not kept for the ttl", "P8", before(sendFile, "settings := txSettings{", `entry.Keep = time.Minute`)),
	plant("two entries of a key commit their answers at once", "P8", before(memoryFile, "return hasLease(r, run) && err == nil", `return hasLease(r, run)`)),
	plant("an entry whose answer has been handled is never removed", progress, never(sendFile, "handled.State == idem.StateAnswered")),
	plant("a transaction drops the key in its context", "P8", atStart(namedFile, "func withNameFrom(", `return handler`)),
	plant("a transaction's key may name two requests", "P8", atStart(namedFile, "func checkKeyNamesOneCall(", `return nil`)),
	plant("settling an entry skips its answer function", "P8", before("idemops/settle.go", "return journal.Change{Answer: encoded",
		`if c.Outbox != "" { return journal.Change{Remove: true}, nil }`)),

	// Send times, giving up, and keys that last.
	plant("a send time is ignored", "P8", atStart(timingFile, "func sendDelay(", `return 0, nil`)),
	plant("recover-for does not count from the send time", progress, before(timingFile, "if givesUp {", `last -= delay`)),
	plant("the ttl does not count from the send time", progress, before(timingFile, "return journal.Timing{Due: delay, SendBy: sum(",
		`return journal.Timing{Due: delay, SendBy: keyLasts, Deadline: last}, nil`)),
	plant("a key does not last until its send time", progress, atStart(keyFile, "func NewLastingKey(", `delay = 0`)),
	plant("a key lasts for only a day", progress, atStart(keyFile, "func NewLastingKey(", `lasts = time.Hour`)),
	plant("a key that lasts is remembered for only a day", "P8", atStart(keyFile, "func LeastKeep(", `return keyLifetime + 2*clockSkew`)),
	plant("an outbox gives up unasked", "P8", never(sendFile, "!s.givesUp {")),
	plant("an outbox does not give up", progress, before(sendFile, "if !s.givesUp {", `return stuckOn(cause)`)),
	plant("an outbox gives up at the first outage", "P8", before(sendFile, "o.notAfter = sendBy", `if s.givesUp { return s.outOfTime(entry, err) }`)),
	plant("giving up leaves the answer function no time", progress, before(timingFile, "return journal.Timing{Due: delay, SendBy: last",
		`return journal.Timing{Due: delay, SendBy: last, Deadline: last}, nil`)),
	plant("giving up counts as a failure", "P3", before(sendFile, "entry.Answer = failureAnswer(engine.Explain(",
		`entry.Answer = failureAnswer(&idem.Problem{Status: 402, Code: "declined"}); return outcomeOf(nil)`)),
}

// searchFrom has the first seed that catches each of the best hidden bugs, so that the usual run need not search
// for it. After a change to the histories the search goes on from there, which takes longer but still works.
var searchFrom = map[string]uint64{
	"the record expires before its answer":                     102,
	"a step may start after the handler has returned":          438,
	"a result need not decode whole":                           340,
	"a value may come back changed":                            566,
	"a step runs though its result can never arrive":           490,
	"a Call's start is not recorded":                           930,
	"a Call that has a result runs again":                      288,
	"a sibling's failure cancels a step":                       305,
	"a run that was taken over commits a Tx":                   111,
	"a run that was taken over answers":                        273,
	"a takeover reads the steps before it moves the fence":     1959,
	"key-lasts need not cover the run":                         16401,
	"each rerun renews a Call's start":                         197,
	"an answer may skip a started Call":                        199,
	"a pause after a claim does not count against the run":     1413,
	"resuming does not shut out a live run":                    259,
	"settling does not shut out a live run":                    161,
	"an operator acts on a call that has changed":              4391,
	"a success may skip a recorded step":                       1084,
	"a new step is refused without a wait":                     382,
	"the wait is given up while a step is at work":             297,
	"a query that fails has found nothing":                     108,
	"a topic is purged while a call waits on it":               257,
	"a run reads its topic before it starts to wait":           894,
	"a call is suspended though it has been signalled":         235,
	"only a signal's own process wakes its calls":              484,
	"a late renewal moves a call that waits":                   5734,
	"a run that is cut off suspends its call":                  269,
	"a wait starts though another worker has claimed its call": 131,
	"an entry is sent after the ttl":                           140,
	"a pause after a claim does not count against the send":    5789,
	"a 401 is no outage":                                       168,
	"an unknown outcome is given to the answer function":       290,
	"a key that lasts is remembered for only a day":            137,
	"an outbox gives up unasked":                               1551,
}
