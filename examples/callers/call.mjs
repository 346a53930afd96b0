// call sends one request until it is answered, and throws if it never is. After that
// the outcome is unknown. Make the key once, as with crypto.randomUUID(), and keep it.
export async function call(url, key, args) {
  const request = {
    method: "POST",
    headers: { "Content-Type": "application/json", "Idempotency-Key": key },
    body: JSON.stringify(args),
    redirect: "error",
  };
  for (let attempt = 1; attempt <= 30; attempt++) {
    try {
      const response = await fetch(url, { ...request, signal: AbortSignal.timeout(10_000) });
      const body = await response.json();
      if (response.ok) return { outcome: "succeeded", body };
      const transient = body.code === "in_progress" || response.status === 429 || response.status >= 500;
      if (body.recorded || !transient) return { outcome: body.outcome ?? "unknown", body };
    } catch {
      // The request or its reply was lost, so it is sent again.
    }
    await new Promise((resume) => setTimeout(resume, 1000));
  }
  throw new Error(`the outcome of ${key} is unknown`);
}
