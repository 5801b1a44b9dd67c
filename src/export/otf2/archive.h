// An OTF2 archive while it is written. Most things are defined on their first use; locations, and
// what refers to them, at the end, when the numbers of their events are known.
#pragma once
#include "analysis/summaries/filter.h"
#include "export/otf2/files.h"
#include "export/otf2/library.h"

#define OTF2_DEFINE(archive, kind, ...) otf2.define.kind((archive)->definitions, __VA_ARGS__)

struct otf2_location {
    uint32_t name, group;
    OTF2_LocationType type;
    OTF2_EvtWriter *writer; // between its first event and its end
    uint64_t last_ns, event_count;
};

struct otf2_archive {
    OTF2_Archive *handle;
    OTF2_GlobalDefWriter *definitions;
    OTF2_AttributeList *attributes;
    bool has_failed;
    struct error *error;
    uint64_t start_ns, end_ns; // on the run's clock
    struct strings strings;
    struct map attribute_ids;
    VEC(struct otf2_location) locations;
    uint32_t node_count, group_count;
    const struct capture *capture; // whose events are being written
};

// Call otf2_close also after a failure, for which that gives the error.
void otf2_open(struct otf2_archive *archive, const struct otf2_files *files, const struct run *run,
               const struct filter *filters);
MUST_USE struct error *otf2_close(struct otf2_archive *archive);

OTF2_StringRef otf2_string(struct otf2_archive *archive, const char *text);
OTF2_SystemTreeNodeRef otf2_add_node(struct otf2_archive *archive, const char *name,
                                     const char *kind, OTF2_SystemTreeNodeRef parent,
                                     OTF2_SystemTreeDomain domain);
// A process, or else the share that the process `creator` has in a device.
OTF2_LocationGroupRef otf2_add_group(struct otf2_archive *archive, const char *name,
                                     OTF2_SystemTreeNodeRef node, OTF2_LocationGroupRef creator);
uint32_t otf2_add_location(struct otf2_archive *archive, const char *name, OTF2_LocationType type,
                           OTF2_LocationGroupRef group);
void otf2_end_location(struct otf2_archive *archive, uint32_t location);
// After the last has ended.
void otf2_define_locations(struct otf2_archive *archive);

// Where and when an event goes. Time never runs backwards on a location.
struct otf2_stamp {
    OTF2_EvtWriter *writer; // NULL after a failure
    OTF2_TimeStamp time;
};

// `ns` is on the present capture's clock.
struct otf2_stamp otf2_stamp(struct otf2_archive *archive, uint32_t location, uint64_t ns);

// Its arguments go with the event, which empties the list.
OTF2_AttributeList *otf2_attributes(struct otf2_archive *archive, struct bytes arguments);

#define OTF2_WRITE(stamp, kind, attributes, ...)                                          \
    ((stamp).writer                                                                       \
         ? (void)otf2.event.kind((stamp).writer, attributes, (stamp).time, ##__VA_ARGS__) \
         : (void)0)
