// A building gateway's climate logic: parse sensor lines, apply rules and publish reports.

var ROUNDS = 15;
var ROOMS = ["kitchen", "office", "lab", "hall", "store", "attic"];

var seed = 7;
function random(limit) {
    seed = (seed * 16807) % 2147483647;
    return seed % limit;
}

var checksum = 0;
function publish(topic, payload) {
    var message = topic + " " + JSON.stringify(payload);
    for (var i = 0; i < message.length; i++) {
        checksum = (checksum * 31 + message.charCodeAt(i)) >>> 0;
    }
}

function Room(name) {
    this.name = name;
    this.history = [];
    this.heating = false;
}

Room.prototype.record = function (reading) {
    this.history.push(reading);
    if (this.history.length > 8) {
        this.history.shift();
    }
};

Room.prototype.mean = function (field) {
    var total = this.history.reduce(function (sum, reading) { return sum + reading[field]; }, 0);
    return total / this.history.length;
};

function dewPoint(reading) {
    var gamma = Math.log(reading.humidity / 100) + 17.62 * reading.celsius / (243.12 + reading.celsius);
    return 243.12 * gamma / (17.62 - gamma);
}

var rules = [
    function thermostat(room) {
        var wanted = room.mean("celsius") < (room.heating ? 21.5 : 20.5);
        if (wanted !== room.heating) {
            room.heating = wanted;
            publish("heat/" + room.name, { on: wanted });
        }
    },
    function condensation(room, reading) {
        var margin = reading.celsius - dewPoint(reading);
        if (margin < 4) {
            publish("alert/" + room.name.toUpperCase(), { kind: "damp", margin: margin.toFixed(1) });
        }
    }
];

function receive(name) {
    if (random(25) === 0) {
        return name + ";t=??";
    }
    return name + ";t=" + (170 + random(80)) / 10 + ";h=" + (35 + random(55));
}

function parse(line) {
    var match = /^(\w+);t=([\d.]+);h=(\d+)$/.exec(line);
    if (!match) {
        throw new SyntaxError("bad line: " + line);
    }
    return { room: match[1], celsius: parseFloat(match[2]), humidity: parseInt(match[3], 10) };
}

var rooms = {};
function handle(line) {
    try {
        var reading = parse(line);
        var room = rooms[reading.room] || (rooms[reading.room] = new Room(reading.room));
        room.record(reading);
        rules.forEach(function (rule) { rule(room, reading); });
    } catch (error) {
        publish("log", { error: error.message });
    }
}

function report() {
    var rows = Object.keys(rooms).map(function (name) {
        return { room: name, celsius: Math.round(rooms[name].mean("celsius") * 10) / 10 };
    });
    // Duktape's sort is seeded by the heap's address, so ties must not be left to it.
    rows.sort(function (a, b) { return b.celsius - a.celsius || (a.room < b.room ? -1 : 1); });
    publish("report", rows);
}

for (var round = 1; round <= ROUNDS; round++) {
    ROOMS.map(receive).forEach(handle);
    if (round % 4 === 0) {
        report();
    }
}
print("checksum", checksum.toString(16));
