// The data that src/export/html/ writes into the page, and the types that the modules share. Times are in ns.

// What holds whatever is selected.
interface Run {
    title: string;
    host: string;
    captures: number;
    date: number; // in ms since 1970
    duration: number;
    ranks: string; // such as "0-7"
    processes: Tracks;
    threads: Tracks;
    viewNames: string[];
    served?: {opening: number; isRunning: boolean; isAligned: boolean}; // by kymo view
    timeline?: Timeline.Coarse; // of a file
    difference?: Difference; // of kymo diff
    scaling?: 'strong' | 'weak'; // of kymo scaling, whose page has only this, the title and one view
}

interface Tracks {
    listed: [id: number, name: string, pid: number][];
    count: number;
}

// Of one selection. kymo view sends it in parts, so any member may be missing.
interface Report {
    isComplete?: boolean;
    wall?: number;
    cpu?: number;
    sample?: number; // what one stands for
    range?: [from: number, to: number];
    filter?: string; // of the command line and the recording
    noteCount?: number;
    notes?: string[];
    flame?: Flame;
    [view: `view:${string}`]: View | undefined;
    leads?: Lead[]; // one for each finding
    path?: string; // describes the critical path, where several threads worked
    pathFlame?: Flame;
    deviceFlame?: Flame;
    steps?: Steps;
    groups?: {isLive: boolean; shown: Group[]; count: number};
    sources?: SourceFile[];
    // The page's own.
    error?: string;
    narrowed?: Chosen; // what a file has in place of the selection
    limits?: string[]; // what it cannot select
    unnarrowed?: Map<string, string>; // for each member that is of more than that, a sentence
}

type PageData = Run & Report & {coarse?: {shape: Flame; byRank?: Grid; byTime?: Grid}};

// A selection, as the address spells it.
type Chosen = {from?: string; to?: string; rank?: string; pid?: string; tid?: string};

// All that a section may show.
interface Page {
    run: Run;
    state: State;
    canSelect: boolean;
    selection: Chosen;
    report: Report; // with the parts of the last selection that this one's still lacks
    fresh: Report; // without them
    whole: Report; // of the whole run
    baseline: {selection: Chosen; report: Report} | null;
}

interface Section {
    id: string;
    title: string;
    label?: string; // a shorter one
    key?: keyof Report; // until this member has come, the section is out of date
    show: (page: Page) => Content;
}

interface Side {
    path: string;
    command: string;
    host: string;
    date: number;
    wall: number;
    cpu: number;
    sample: number;
}

interface Difference {
    old: Side;
    new: Side;
    verdict: string;
    unlike: string[];
}

interface Lead {
    from?: number;
    to?: number;
    rank?: number;
    tid?: number;
    lane?: number[]; // its capture, its track, and its rank if it has one
    flame: Flame;
}

interface Group {
    who: string;
    ranks: string;
    state: string;
    call: string;
    waitsFor: string;
    waited: number;
    isAwaited: boolean;
    frames: [name: string, file: string, line: number, isSite: boolean][]; // the outermost first
}

type Step = [number: number, start: number, duration: number, isSlow: number, lateRank: number | null, cause: string];

interface Steps {
    marker: string;
    perItem: number;
    perBar: number;
    bars: Step[];
    usual: [Step];
}

// Times in a grid are in microseconds.
interface GridCell {
    stacks: [node: number, ...times: number[]][];
    lines: [file: number, line: number, self: number, total: number][];
}

interface Period {
    from: number;
    to: number;
    cells: GridCell[]; // one for each group
}

interface Grid {
    groups: string[]; // of ranks. The first has what belongs to none
    periods: Period[];
}

// What the address holds.
type State = Record<string, string | undefined>;

type Value = string | number | null;
type Cell = Value | [value: number | null, unit: string];

interface Column {
    name: string;
    unit: string;
    minor: number;
    label: number;
}

interface View {
    description: string;
    count: number; // with the rows that did not fit
    columns: Column[];
    rows: Cell[][];
    indents: number[]; // of the first rows; the others have none
}

// The rows of the views that have a section of their own.
interface Records {
    findings: {
        kind: string;
        subject: string;
        message: string;
        advice: string | null;
        cost_ns: number | null;
        wall_pct: number | null;
        whole_run?: 0 | 1;
        function: string | null;
        file: string | null;
        line: number | null;
    };
    causal: {
        location: string;
        progress_point: string;
        measure: string;
        speedup_pct: number;
        predicted_pct: number | null;
        low_pct: number | null;
        high_pct: number | null;
    };
    changes: {name: string; significant: number};
    efficiency: {name: string; value: number | null; lost_to: string};
    lines: {file: string; line: number; total_ns: number | null; self_ns: number | null; blocked_ns?: number | null};
    processes: {pid: number; rank: number | null};
    scaling: {
        kind: string;
        size: number;
        time_ns: number;
        ideal_ns: number;
        lost_ns: number;
        speedup: number | null;
        efficiency: number | null;
        name: string | null;
    };
    traffic: {from: number; to: number; bytes: number};
}

type Prediction = Records['causal'] & {predicted_pct: number};

interface Flame {
    names: string[];
    nodes: number[][]; // parent, name, module, isOwn and times: see stacks.js
}

interface SourceFile {
    path: string;
    missing?: string; // why
    isNewer?: boolean; // than the run
    length: number;
    lines: [line: number, self: number, total: number, text: string][];
}

// What is false, null or empty is left out of an element.
type Child = Node | string | number | false | null | undefined;
type Content = Child | Child[];
type Listeners = {[Name in keyof HTMLElementEventMap as `on${Name}`]?: (event: HTMLElementEventMap[Name]) => unknown};
type Attributes = Listeners & Record<string, unknown>;

// TypeScript knows it only from version 5.0 on.
interface Array<T> {
    findLastIndex(predicate: (value: T) => unknown): number;
}
