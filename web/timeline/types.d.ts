// What src/export/timeline/ answers, and what the timeline's modules share. Times are in ns from the run's start.

declare namespace Timeline {
    interface Span {
        from: number;
        to: number;
    }

    interface Window extends Span {
        columns: number;
    }

    interface Track {
        capture: number;
        id: number;
        parent: number;
        kind: 'node' | 'process' | 'thread' | 'queue';
        name: string;
        command?: string; // of a queue: its device
        rank?: number;
        number: number; // its tid or pid
        start: number;
        end: number;
        cpu: number;
    }

    interface Counter {
        capture: number;
        id: number;
        track: number;
        name: string;
        unit: string;
    }

    interface Lanes {
        length: number;
        ranks: number;
        hasHeatMap: boolean;
        tracksLeftOut: number;
        countersLeftOut: number;
        tracks: Track[];
        counters: Counter[];
    }

    // Four numbers for each box: its start less that of the one before, its length, its name and its count.
    type CodedBoxes = number[];
    type Reading = [time: number, last: number | null, least?: number, most?: number];

    interface LaneTile {
        track: number;
        states: Record<string, [ns: number, letters: string]>; // a letter for each column, from a for none to z for all
        calls: CodedBoxes[];
        samples?: CodedBoxes; // named by twice their stack, plus 1 if blocked
        waits?: CodedBoxes;
        python?: CodedBoxes;
        marks?: CodedBoxes;
        arrows?: [fromTrack: number, from: number, to: number, isLaunch: number][];
        arrowEnds?: [id: number, time: number, depth: number, isHead: number][];
        hasMoreArrows?: boolean;
    }

    interface Tile extends Span {
        firstColumn: number;
        isSummary: boolean;
        lanes: LaneTile[];
        counters: {counter: number; readings: Reading[]}[];
    }

    interface WindowAnswer {
        tiles: Tile[];
        until: number; // where to resume
        gaps: number[]; // the starts and ends of stretches without detail
        mpiGaps: number[]; // and of those in which MPI calls have no slices
        stacks: [id: number, caller: number, ...names: number[]][];
        names: [id: number, text: string, style: string][];
    }

    type HeatRow = [firstRank: number, lastRank: number, letters: string];

    interface HeatMap {
        done: number; // the share of the nodes
        covered?: number; // the same, where no more will come
        odd: HeatRow[];
        rows: HeatRow[];
    }

    interface Place {
        capture: number;
        track: number;
        rank?: number;
        who: string;
        function: string;
    }

    interface Outline {
        path?: {description: string; boxes: CodedBoxes; places: Place[]};
        steps?: {name: string; boxes: CodedBoxes}; // named by twice their first step, plus 1 if one is slow
    }

    interface Frame {
        name: string;
        module?: string;
        file?: string;
        line?: number;
        style: string;
    }

    interface Partner {
        role: string;
        capture: number;
        track: number;
        name: string;
        tid: number;
        rank?: number;
        time: number;
        isCause: boolean;
    }

    interface Slice {
        start?: number; // none if it was not found
        end?: number;
        isOpen?: boolean;
        arguments?: [name: string, value: string][];
        partners?: Partner[];
        hasAllPartners?: boolean;
        hasInnerStack?: boolean; // of a region: the frames are those of a sample in it
        frames: Frame[]; // innermost first
    }

    // In report.html.
    interface Coarse extends Window {
        lanes: Lanes;
        windows: (WindowAnswer & {capture: number})[];
        heatMap?: HeatMap;
        outline: Outline;
    }

    // A clicked box. One of samples is named by its stack, and its depth counts from that stack's outermost frame.
    interface Pick extends Span {
        capture: number;
        track: number;
        row: Part;
        depth: number;
        name: number;
    }

    interface Source {
        fixed?: Window; // the only window that it has
        lanes(ranks: number[], most: number): Promise<Lanes>;
        window(capture: number, window: Window, tracks: number[], counters: number[], resume?: number): Promise<WindowAnswer>;
        heatMap(window: Window, rows: number): Promise<HeatMap>;
        outline(): Promise<Outline>;
        slice?(pick: Pick): Promise<Slice>;
        source?(file: string, line: number): Promise<SourceFile>;
    }

    interface Name {
        id: number;
        text: string;
        style: string; // "own", "library", or a colour of the palette
    }

    interface Box {
        start: number;
        end: number;
        left: number; // these two are the part of it that is drawn
        right: number;
        name: Name;
        count: number; // of slices; 0 if it may go on
        isSummary?: boolean;
        stack?: number; // of its longest sample, with that sample's length and the frame's place in the stack
        stackNs?: number;
        frame?: number;
        place?: Place;
    }

    // One lane's part of a tile.
    interface Layer extends Span {
        window: Window;
        firstColumn: number;
        isSummary: boolean;
        lane?: LaneTile;
        readings?: Reading[];
    }

    interface Piece extends Span {
        layer: Layer;
    }

    type Part = 'calls' | 'waits' | 'python' | 'marks' | 'samples';

    interface Row {
        key: string;
        kind: 'steps' | 'path' | 'heading' | 'odd' | 'heat' | 'states' | 'counter' | Part;
        top: number;
        height: number;
        label: string;
        indent: number;
        remark?: string;
        toggle?: string; // the key that opens and closes it
        isOpen?: boolean;
        startsGroup?: boolean;
        select?: State; // what selects it
        track?: Track;
        process?: Track;
        counter?: Counter;
        heat?: HeatRow[];
        depth?: number; // how many rows of boxes it shows
    }

    // What is under the pointer.
    interface Hit {
        row: Row;
        time: number;
        depth: number;
        box?: Box;
        heat?: HeatRow;
    }
}
