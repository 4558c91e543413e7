// What the server sends, and what pages are given.

type Child = Node | string | false | null | undefined | Child[];
/** A user's data, which may have any shape. */
type Json = any;
type Api = "sql" | "mongo" | "cassandra" | "gremlin" | "table" | "postgres";

interface JSON {
  rawJSON?(text: string): object;
  isRawJSON?(value: unknown): boolean;
}

/** What a page is given. The signal fires when the user leaves it. */
interface Visit {
  signal: AbortSignal;
  /** While this returns true, leaving asks first. */
  hasUnsavedWork: () => boolean;
}

interface Catalog {
  version: string;
  readOnly: boolean;
  languages: Api[];
  databases: Database[];
}

interface Database {
  name: string;
  containers: Container[];
}

interface Container {
  database: string;
  name: string;
  holds: "documents" | "graph" | "rows" | "entities";
  partitionKey: string[];
  items: number;
  bytes: number;
}

interface Page {
  results: Json[];
  charge: number;
  milliseconds: number;
  continuation: string | null;
  notes: string[];
}

interface Offer {
  mode: "manual" | "autoscale" | "shared" | "default" | "serverless" | "none";
  units: number | null;
  minimum: number | null;
  step: number | null;
  enforced: boolean;
  partitions: number;
}

interface Totals {
  database: string;
  container: string;
  items: number;
  bytes: number;
  throughput: Offer;
  requests: number;
  units: number;
  throttles: number;
}

interface Statistics extends Totals {
  latencyMs: { p50: number | null; p99: number | null };
  series: Second[];
  ranges: HashRange[];
  hotKeys: (KeyName & { units: number; throttles: number })[];
  largestKeys: (KeyName & { items: number; bytes: number })[];
}

interface Second {
  time: number;
  requests: number;
  units: number;
  throttles: number;
  p50Ms: number | null;
  p99Ms: number | null;
  bytes: number;
}

interface HashRange {
  id: number;
  items: number;
  bytes: number;
  share: number | null;
  unitsSeries: number[];
  throttlesSeries: number[];
}

interface KeyName {
  key: Json[] | null;
  hash: string;
  range: number;
}

interface SlowRequests {
  thresholdMs: number | null;
  requests: {
    time: string;
    api: Api;
    operation: string;
    database: string;
    container: string;
    ms: number;
    charge: number;
    itemsExamined: number;
  }[];
}

interface Regions {
  consistency: string;
  stalenessVersions: number;
  stalenessMs: number;
  multiRegionWrites: boolean;
  lagMs: number;
  simulated: boolean;
  regions: Region[];
}

interface Region {
  name: string;
  writes: boolean;
  state: "online" | "paused" | "offline";
  lagMs: number | null;
  behind: { versions: number; ms: number };
  endpoints: Record<string, string>;
}

interface Key {
  name: string;
  key: string;
  readOnly: boolean;
  canRegenerate: boolean;
}

interface Advice {
  recommended: string;
  reason: string;
  items: number;
  bytes: number;
  time: string | null;
  notes: string[];
  candidates: Candidate[];
}

interface Candidate {
  key: string;
  kind: string;
  score: number;
  cardinality: number;
  isExact: boolean;
  storageUniformity: number;
  distinctPerSecond: number | null;
  largestPartition: { value: string; bytes: number; bytesPerDay: number | null; daysTo20Gb: number | null };
  singlePartitionQueries: number | null;
  prefixQueries: number | null;
  hotStorage: boolean;
  hotThroughput: boolean;
  findings: { level: "good" | "warning" | "problem"; text: string }[];
  largestValues: { value: string; items: number; bytes: number }[];
  perSecond: { second: number; items: number; distinct: number }[];
  parts: Record<string, number | null>;
}

type PlanName = "manual" | "autoscale" | "serverless";

interface Estimate {
  ruPerSecond: number;
  itemBytes: number;
  indexTerms: number;
  operations: { name: string; perSecond: number; charge: number; ruPerSecond: number }[];
  plans: Plan[];
  cheapest: PlanName;
  notes: string[];
  byPeakHours: ({ hours: number } & Record<PlanName, number | null>)[];
}

interface Plan {
  name: PlanName;
  provisioned: number | null;
  throughputCost: number;
  storageCost: number;
  monthlyCost: number;
  unavailable: string | null;
}
