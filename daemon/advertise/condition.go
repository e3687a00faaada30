package advertise

import (
	"fmt"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/report"
)

// Condition names the worst of the problems, which come worst first.
func Condition(version, mode string, problems []health.Problem) *kube.Condition {
	condition := &kube.Condition{
		Type:    report.ConditionType,
		Status:  "True",
		Reason:  "Healthy",
		Message: fmt.Sprintf("ebbd %s in %s mode", version, mode),
	}
	if len(problems) == 0 {
		return condition
	}
	worst := problems[0]
	condition.Reason = string(worst.Code)
	condition.Message += ": " + worst.Title
	if worst.Severity == health.Error {
		condition.Status = "False"
	}
	return condition
}

// StoppedCondition is the one that a deliberate stop leaves behind.
func StoppedCondition(version string) kube.Condition {
	return kube.Condition{Type: report.ConditionType, Status: "Unknown", Reason: "Stopped", Message: "ebbd " + version + " has stopped"}
}

// FailedCondition is the one that a crash or a failed start leaves behind.
func FailedCondition(version string) kube.Condition {
	return kube.Condition{Type: report.ConditionType, Status: "False", Reason: "Failed", Message: "ebbd " + version + " has failed"}
}
