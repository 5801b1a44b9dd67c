// OTF2's library, which is loaded on first use so that other commands neither need nor wait for it.
#pragma once
#include <otf2/otf2.h>

#include "base/error.h"

// clang-format off
#define OTF2_ARCHIVE_FUNCTIONS(X) \
    X(Error_RegisterCallback) X(Error_GetDescription) \
    X(Archive_Open) X(Archive_Close) X(Archive_SetCreator) X(Archive_SetDescription) \
    X(Archive_SetFlushCallbacks) X(Archive_SetMemoryCallbacks) X(Archive_SetSerialCollectiveCallbacks) \
    X(Archive_OpenEvtFiles) X(Archive_CloseEvtFiles) X(Archive_GetEvtWriter) X(Archive_CloseEvtWriter) \
    X(Archive_OpenDefFiles) X(Archive_CloseDefFiles) X(Archive_GetDefWriter) X(Archive_CloseDefWriter) \
    X(Archive_GetGlobalDefWriter) \
    X(AttributeList_New) X(AttributeList_Delete) X(AttributeList_AddAttribute) X(AttributeList_TestAttributeByID)
#define OTF2_DEFINITIONS(X) \
    X(ClockProperties) X(String) X(Paradigm) X(Attribute) X(SystemTreeNode) X(SystemTreeNodeDomain) \
    X(LocationGroup) X(Location) X(Region) X(SourceCodeLocation) X(CallingContext) X(InterruptGenerator) \
    X(Group) X(Comm) X(MetricMember) X(MetricClass) X(MetricInstance)
#define OTF2_EVENTS(X) \
    X(GetNumberOfEvents) X(CallingContextEnter) X(CallingContextLeave) X(CallingContextSample) X(Metric) \
    X(MpiSend) X(MpiIsend) X(MpiIsendComplete) X(MpiRecv) X(MpiIrecvRequest) X(MpiIrecv) \
    X(MpiCollectiveBegin) X(MpiCollectiveEnd) X(NonBlockingCollectiveRequest) X(NonBlockingCollectiveComplete)
// clang-format on

// NOLINTBEGIN(bugprone-macro-parentheses)
#define OTF2_FUNCTION_FIELD(name) __typeof__(&OTF2_##name) name;
#define OTF2_DEFINITION_FIELD(name) __typeof__(&OTF2_GlobalDefWriter_Write##name) name;
#define OTF2_EVENT_FIELD(name) __typeof__(&OTF2_EvtWriter_##name) name;
// NOLINTEND(bugprone-macro-parentheses)

extern struct otf2_library {
    OTF2_ARCHIVE_FUNCTIONS(OTF2_FUNCTION_FIELD)
    struct {
        OTF2_DEFINITIONS(OTF2_DEFINITION_FIELD)
    } define;
    struct {
        OTF2_EVENTS(OTF2_EVENT_FIELD)
    } event;
} otf2;

MUST_USE struct error *otf2_load(const char *soname);
